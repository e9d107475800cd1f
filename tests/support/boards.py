"""A run's event files, as TensorBoard's own reader sees them."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def scalars(run):
    events = EventAccumulator(str(run)).Reload()
    return {
        tag: [(x.step, x.value) for x in events.Scalars(tag)] for tag in events.Tags()["scalars"]
    }
