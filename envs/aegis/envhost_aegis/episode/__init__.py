"""An episode at the desk: the queue of cases, the look-ups, and what each action earns."""
