"""What each kind of task runs: a worker, the central learner or a parameter server."""
