"""The Kubernetes and Docker files, checked against the published schemas without running either."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from fera_dist.cluster.backends.kubernetes import build_dask_cluster, build_secret
from fera_dist.cluster.backends.settings import read_cluster_settings
from tests.support.command_runner import DEPLOY_DIRECTORY, FERA_COMMAND, require_program, wait_until
from tests.support.network_hosts import IsolatedHost

EXAMPLE_CLUSTER_FILE = (DEPLOY_DIRECTORY / "kubernetes" / "cluster.toml").read_text()


def find_package_files(package, pattern):
    """Return the files of `package` that match `pattern`, or skip the test if it is missing."""
    if not (spec := find_spec(package)):
        pytest.skip(f"{package} is missing")
    return sorted(Path(spec.origin).parent.rglob(pattern))


def forbid_unknown_fields(schema):
    """Return `schema` with unknown fields as errors, since Kubernetes silently drops them."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: forbid_unknown_fields(value) for key, value in schema.items()}
    is_object = schema.get("type") == "object" and "properties" in schema
    return schema | {"additionalProperties": False} if is_object else schema


@pytest.fixture
def settings(tmp_path, certificate_directory):
    file = tmp_path / "k.toml"
    file.write_text(
        EXAMPLE_CLUSTER_FILE.replace("\n# ", "\n") + f"certs = '{certificate_directory}'"
    )
    return read_cluster_settings(file)


def test_build_dask_cluster_example_settings_match_operator_schema(settings):
    jsonschema = pytest.importorskip("jsonschema")
    (file,) = find_package_files("dask_kubernetes", "crds/daskcluster.yaml")
    definition = yaml.safe_load(file.read_text())["spec"]
    resource = build_dask_cluster(settings)
    (version,) = definition["versions"]
    assert resource["apiVersion"] == f"{definition['group']}/{version['name']}"
    assert resource["kind"] == definition["names"]["kind"]
    schema = forbid_unknown_fields(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    jsonschema.Draft7Validator(schema).validate(resource["spec"])
    resource["spec"]["worker"]["spec"]["containers"][0]["volumeMount"] = []
    assert not jsonschema.Draft7Validator(schema).is_valid(resource["spec"])


def test_build_secret_and_driver_job_match_kubernetes_schemas(settings, runner):
    (runner.directory / "secret.yaml").write_text(json.dumps(build_secret(settings)))
    assert "client.key" not in build_secret(settings)["stringData"]
    find_package_files("kubernetes_validate", "__init__.py")
    files = ["secret.yaml", DEPLOY_DIRECTORY / "kubernetes" / "driver.yaml"]
    result = runner.run_command(sys.executable, "-m", "kubernetes_validate", "--strict", *files)
    assert result.stdout.count("passed") == 2, result.stdout


def test_compose_file_driver_profile_is_valid_and_publishes_no_port(runner):
    command = ["-f", DEPLOY_DIRECTORY / "docker" / "compose.yaml", "--profile", "driver", "config"]
    result = runner.run_command(
        require_program("docker-compose"), *command, FERA_USER="1000", FERA_DATA="/videos"
    )
    services = yaml.safe_load(result.stdout)["services"]
    assert services.keys() == {"scheduler", "worker", "driver"}
    for service in services.values():
        assert "ports" not in service
        assert Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()


def test_kubernetes_backend_fake_kubectl_matches_local_prediction(
    tmp_path, certificate_directory, local_reference
):
    (tmp_path / "cluster.toml").write_text(
        EXAMPLE_CLUSTER_FILE + f"certs = '{certificate_directory}'"
    )
    script = (Path(__file__).parents[2] / "support/fake_kubectl.py").read_text()
    (tmp_path / "kubectl").write_text(f"#!{sys.executable}\n{script}")
    (tmp_path / "kubectl").chmod(0o700)
    (tmp_path / "hosts").write_text("127.0.0.1 localhost fera-scheduler\n")
    with IsolatedHost(tmp_path) as host:
        host.run_command("mount", "--bind", "hosts", "/etc/hosts")
        host.environment |= {
            "PATH": f"{tmp_path}:{host.environment['PATH']}",
            "FORWARDED_PORT": "8786",
        }
        predict_arguments = [*local_reference.predict_arguments, "--cluster", "cluster.toml"]
        driver = host.start_process("driver", *FERA_COMMAND, *predict_arguments)
        driver.wait_for_log("Waiting for the Dask operator")
        message = host.get_fera_error("cluster", "start", "cluster.toml")
        assert "kubectl delete daskcluster/fera" in message

        pem_by_name = json.loads((tmp_path / "secret-fera-tls.json").read_text())["stringData"]
        spec = json.loads((tmp_path / "daskcluster-fera.json").read_text())["spec"]
        for role in ("scheduler", "worker"):
            (tmp_path / role).mkdir()
            for item in spec[role]["spec"]["volumes"][0]["secret"]["items"]:
                (tmp_path / role / item["path"]).write_text(pem_by_name[item["key"]])
            command = spec[role]["spec"]["containers"][0]["args"]
            variables = spec[role]["spec"]["containers"][0]["env"]
            environment = {variable["name"]: variable["value"] for variable in variables}
            arguments = [argument.replace("/certs/", f"{role}/") for argument in command]
            pod = host.start_process(role, *arguments, **environment)
            pod.wait_for_log("Scheduler at|Registered to")
        assert host.get_http_routes() == []
        (tmp_path / "ready").touch()
        wait_until(lambda: driver.poll() is not None, "the prediction")
        assert driver.returncode == 0, driver.read_log()
        local_reference.assert_same_prediction(tmp_path)
        assert not list(tmp_path.glob("*.json"))
        assert not any("port-forward" in command for command in host.get_command_lines())
