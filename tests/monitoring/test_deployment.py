"""Docker Compose and Kubernetes' API server check the files in deploy/. No container is started."""

import contextlib
import json
import subprocess

import pytest

from support import ROOT, free_port, wait_for

pytestmark = pytest.mark.slow


def test_compose_accepts_its_file_and_gives_workers_time_to_stop(program):
    command = [program("docker-compose"), "--file", ROOT / "deploy/compose.yml", "config", "--format", "json"]
    services = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["services"]
    assert services["driftd"]["stop_grace_period"] == "2m0s"


@contextlib.contextmanager
def started(command, log):
    with log.open("w") as output, subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.fixture
def kubectl(program, tmp_path):
    clients, peers, port = (f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port())
    key, users = tmp_path / "key.pem", tmp_path / "users.csv"
    subprocess.run([program("openssl"), "genrsa", "-out", key], check=True, capture_output=True)
    users.write_text("test-token,tester,1,system:masters\n")
    etcd = [program("etcd"), f"--data-dir={tmp_path / 'etcd'}", f"--listen-peer-urls={peers}"]
    etcd += [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
    server = [
        program("kube-apiserver"),
        f"--etcd-servers={clients}",
        f"--cert-dir={tmp_path}",
        f"--token-auth-file={users}",
    ]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    server += [f"--secure-port={port}", "--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer=test"]
    server += [f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"]
    client = [program("kubectl"), f"--server=https://127.0.0.1:{port}", "--token=test-token", "--kubeconfig=/dev/null"]
    client += [f"--certificate-authority={tmp_path / 'apiserver.crt'}", f"--cache-dir={tmp_path / 'cache'}"]

    def run(*arguments):
        return subprocess.run([*client, *arguments], capture_output=True, text=True)

    with started(etcd, tmp_path / "etcd.log"), started(server, tmp_path / "server.log"):
        wait_for(lambda: run("get", "namespace", "default").returncode == 0)
        yield run


def test_kubernetes_accepts_the_manifests_under_its_strictest_policy(kubectl):
    assert kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted").returncode == 0
    applied = kubectl("apply", "--validate=strict", "--warnings-as-errors", "--filename", ROOT / "deploy/kubernetes")
    assert applied.returncode == 0, applied.stderr
    assert "deployment.apps/driftd created" in applied.stdout
