"""Turns codelengths into alarms, for single events and for whole sessions."""

from streamoom.anomaly.detector import SurpriseDetector
from streamoom.anomaly.scores import Alarm, Echo, Surprise
from streamoom.anomaly.sessions import SessionDetector

__all__ = ["Alarm", "Echo", "SessionDetector", "Surprise", "SurpriseDetector"]
