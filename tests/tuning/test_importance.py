import subprocess
import sys

CHECK = """
import sys, optuna
from rlathlon.tuning.conclusion.importance import importances

study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
study.optimize(lambda trial: trial.suggest_float("a", 0, 9) + trial.suggest_float("b", 0, 1), n_trials=20)
ours = importances(study.trials)
assert "sklearn" not in sys.modules
assert ours == optuna.importance.get_param_importances(study)
optuna.importance.MeanDecreaseImpurityImportanceEvaluator()
"""


def test_importances_are_optunas_and_leave_its_other_evaluators_whole():
    subprocess.run([sys.executable, "-c", CHECK], check=True)
