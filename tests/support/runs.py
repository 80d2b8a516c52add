"""What two runs must share to be the same run."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def fingerprint(directory):
    episodes = (directory / "episodes.csv").read_text().splitlines()
    return {
        "weights": (directory / "policy.safetensors").read_bytes(),
        "episodes": [row.rpartition(",")[0] for row in episodes],
    }


def curves(directory):
    events = EventAccumulator(str(directory), purge_orphaned_data=False).Reload()
    return {
        tag: [(point.step, point.value) for point in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }
