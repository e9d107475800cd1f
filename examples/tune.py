"""Tune PPO's learning rate and discount with Optuna, which stops unpromising trials early.

pip install optuna
python tune.py [TRIALS] [STEPS]
"""

import sys

import optuna

import asyncrl

TRIALS = int(sys.argv[1]) if sys.argv[1:] else 20
STEPS = float(sys.argv[2]) if sys.argv[2:] else 100_000
STAGES = 10


def objective(trial):
    reported = set()

    def on_metrics(row):
        # Rows of metrics arrive at intervals of time, but trials must be compared after equal
        # numbers of steps. So report once in each stage of the step budget.
        stage = int(STAGES * row["step"] / STEPS)
        if row["return_mean"] is not None and stage not in reported:
            reported.add(stage)
            trial.report(row["return_mean"], stage)
            if trial.should_prune():
                raise optuna.TrialPruned  # This stops the run, and `train` raises it again.

    settings = {
        "optimizer.learning_rate": trial.suggest_float("learning_rate", 1e-5, 1e-2, log=True),
        "algo.gamma": 1 - trial.suggest_float("one_minus_gamma", 1e-3, 0.2, log=True),
    }
    run = asyncrl.train(
        "CartPole", algo="ppo", steps=STEPS, set=settings, no_save=True, on_metrics=on_metrics
    )
    return run.return_mean


pruner = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3)
study = optuna.create_study(direction="maximize", pruner=pruner)
study.optimize(objective, TRIALS)
print(f"Best: {study.best_value:.1f} with {study.best_params}")
