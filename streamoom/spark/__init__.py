"""One model for each of many streams, on Apache Spark. It needs the extra `spark`.

These modules import without the extra, so that tools can walk the package. `score` asks for it.
"""

from streamoom.spark.frames import score

__all__ = ["score"]
