import pytest

import recbole_pd
from tests.support import clicks, python

SERVER = """
import multiprocessing, sys, torch, numba, recbole_pd
from concurrent.futures import ThreadPoolExecutor
try:
    numba.get_num_threads()
except ValueError:
    print("no such layer")
    sys.exit()
torch.set_num_threads(2)
expected = recbole_pd.load("model").recommend(k=5)
model = recbole_pd.load("model")

def serve():
    with ThreadPoolExecutor(8) as pool:
        assert all(found.equals(expected) for found in pool.map(lambda _: model.recommend(model.users, 5), range(24)))
    assert model.recommend(k=5).equals(expected)

serve()
child = multiprocessing.get_context("fork").Process(target=serve, daemon=True)
child.start()
child.join(100)
child.kill()
print("child", child.exitcode)
"""


@pytest.mark.parametrize("layer", ["omp", "workqueue", "tbb"])
def test_a_warm_model_serves_from_many_threads_and_after_a_fork(layer):
    recbole_pd.fit(clicks(20_000, 1500, 300), epochs=1).save("model")
    output = python("-c", SERVER, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2", OMP_NUM_THREADS="2")
    if "no such layer" in output:
        pytest.skip(f"{layer} is not installed")
    assert output.splitlines()[-1] == "child 0"


def test_recboles_loader_workers_survive_the_fork(toy):
    script = """
import recbole_pd
from recbole.quick_start import run_recbole
values = {"epochs": 1, "eval_args": {"mode": "uni5"}, "time_split": "forward", "show_progress": False}
print(*(run_recbole("BPR", "toy", config_dict=values | {"worker": n})["test_result"]["hit@10"] > 0 for n in (0, 1)))
"""
    assert python("-c", script, NUMBA_NUM_THREADS="2", OMP_NUM_THREADS="2").splitlines()[-1] == "True True"
