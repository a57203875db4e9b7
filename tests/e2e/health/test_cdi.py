import json
import shutil

from tests.support import sysroot


def devices(spec):
    return {
        device["name"]: [node["path"][9:] for node in device["containerEdits"]["deviceNodes"]]
        for device in json.loads(spec.read_text())["devices"]
    }


def test_the_spec_follows_the_hardware(watch, folder, gpus):
    root, spec = folder / "server", folder / "cdi/mlstack-amd.json"
    (root / "sys/class/drm/renderD130/device/drm/card5").mkdir(parents=True)
    sysroot.write(root / "dev/dri/card5", "")
    daemon = watch(cdi_dir=spec.parent)
    daemon.health()
    assert json.loads(spec.read_text())["containerEdits"] == {"deviceNodes": [{"path": "/dev/kfd"}]}
    assert devices(spec) == {
        "0": ["renderD128"],
        "1": ["renderD129"],
        "2": ["renderD130", "card5"],
        "0000:03:00.0": ["renderD128", "renderD129"],
        "0000:04:00.0": ["renderD130", "card5"],
        "all": ["renderD128", "renderD129", "renderD130", "card5"],
    }
    # The first GPU goes from two partitions to one.
    shutil.rmtree(root / "sys/class/kfd/kfd/topology/nodes/2")
    daemon.health()
    assert devices(spec)["1"] == ["renderD130", "card5"] and "2" not in devices(spec)
    (root / "dev/kfd").unlink()
    daemon.health()
    assert list(spec.parent.iterdir()) == []


def test_it_stands_aside_for_another_spec(watch, folder):
    daemon = watch(cdi_dir=folder / "cdi")
    daemon.health()
    sysroot.write(folder / "server/etc/cdi/amd.yaml", "cdiVersion: 0.6.0\r\nkind: amd.com/gpu\r")
    daemon.restart()
    daemon.health()
    assert list((folder / "cdi").iterdir()) == []
    assert "amd.yaml defines amd.com/gpu already" in daemon.log.read_text()
