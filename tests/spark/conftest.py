"""These tests run a real local Spark. Without one they skip, unless it is required."""

import os
import shutil
from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session", autouse=True)
def _spark_is_installed():
    missing = [name for name in ("pyspark", "pyarrow", "pandas") if not find_spec(name)]
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        missing.append("Java")
    if missing:
        reason = f"{', '.join(missing)} not found: Spark needs Java 17 and the extra 'spark'"
        (pytest.fail if os.environ.get("STREAMOOM_REQUIRE_SPARK") else pytest.skip)(reason)


@pytest.fixture(scope="module")
def spark():
    from examples.spark_tenants import local_spark

    with local_spark() as session:
        # So that every stream spans several Arrow batches.
        session.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 64)
        session.conf.set("spark.sql.session.timeZone", "America/New_York")
        yield session
