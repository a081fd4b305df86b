def alarms(detector, events):
    """The places of the alarms. An event is `x`, or the value of its field."""
    found = []
    for t, event in enumerate(events):
        x = event if isinstance(event, dict) else {"event": event}
        found += [t] * detector.classify(detector.score_one(x))
        detector.learn_one(x)
    return found


def reasons(detector, events):
    """The reason for each alarm, by its place."""
    scores = (detector.detect_one(e if isinstance(e, dict) else {"event": e}) for e in events)
    return {t: score.reason for t, score in enumerate(scores) if score.reason}
