"""What docs/gpus.md shows, on devices that exist only by name. real_gpu.py has the tests that need a card."""

from harness import Study
from harness.jobs import doc_block


def test_the_workflow_of_the_manual_gets_its_devices(study: Study) -> None:
    study.workflow(doc_block("gpus.md", "[items.subject]"))
    devices = ["GPU-8932f937", "MIG-1d5c7b2a"]
    study.run("--node-cpus", 2, env={"CUDA_VISIBLE_DEVICES": ",".join(devices)})
    assert f"training on {','.join(devices)}\n" in study.log("train")
    for subject in "abc":
        assert study.log(f"predict/{subject}").split()[-1] in devices
