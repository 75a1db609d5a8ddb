import json
import os

import psutil
import pytest

from harness.service import kill
from harness.tools import ROOT, model_folder

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = {"BATCH": "2", "UPDATES": "2", "EVAL_EPISODES": "2"}


@pytest.mark.slow
def test_the_notebooks_cells_train_a_real_model_through_peft(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "notebooks/grpo_unsloth.ipynb", as_version=4)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("ENVHOST_")}
    variables["MODEL_NAME"] = str(model_folder(MODEL))
    runner = NotebookClient(notebook, resources={"metadata": {"path": tmp_path}})
    with runner.setup_kernel(env=variables | SMALL | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}):
        try:
            for index, cell in enumerate(notebook.cells):
                runner.execute_cell(cell, index)
        finally:
            kill(psutil.Process(runner.km.provisioner.pid).children(recursive=True))
    summary = json.loads((tmp_path / "runs/grpo-cloudarena/summary.json").read_text())
    assert (summary["status"], summary["backend"], summary["assessment"]["failed"]) == ("done", "peft", 0)
    assert summary["points"][1]["values"]["kl"] > 0
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ()))
