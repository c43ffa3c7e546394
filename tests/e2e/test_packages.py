"""An install from a git URL, and the Debian package. Both are built from the last commit, as docs/install.md says."""

import os
import shutil

import pytest

from harness.controller import ROOT, environment
from harness.tools import run
from harness.workspace import flow


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Holds `prefix`, `weir.deb` and that unpacked as `root`. The clone and its build are gone."""
    folder = tmp_path_factory.mktemp("packages")
    clone = folder / "clone"
    run("git", "clone", "-q", "--depth=1", ROOT.as_uri(), clone)
    run("cmake", "-S", ".", "-B", "build", "-G", "Ninja", "-DBUILD_TESTING=OFF", cwd=clone)
    run("cmake", "--build", "build", "-j", os.cpu_count(), cwd=clone)
    run("cmake", "--install", "build", "--prefix", folder / "prefix", cwd=clone)
    run("cpack", cwd=clone / "build")
    (package,) = (clone / "build").glob("weir_*.deb")
    run("dpkg-deb", "--raw-extract", package.rename(folder / "weir.deb"), folder / "root")
    shutil.rmtree(clone)
    return folder


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


SHARED = {"bin/weir", "share/man/man1/weir.1.gz", "share/bash-completion/completions/weir", "share/doc/weir/copyright"}


@pytest.mark.parametrize("binary", ["prefix/bin/weir", "root/usr/bin/weir"])
def test_it_runs_a_sync(built, binary, workspace, postgres, tmp_path):
    source = postgres.database()
    source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 500)")
    workspace.push({"flows/shop.yml": flow("shop", "local")})
    (tmp_path / "connections.yml").write_text(f"connections: [{{name: shop, connector: postgres, config: {{url: '{source.url}'}}}}]")
    options = {"cwd": tmp_path, "env": environment({"WEIR_DATA_DIR": str(tmp_path / "data")})}
    run(built / binary, "serve", "--once", "--repo", workspace.origin, "--connections", "connections.yml", **options)
    assert run(built / binary, "psql", "--", "-Atc", "SELECT sum(id) FROM out.t", **options).stdout == "125250\n"


def test_an_install_has_a_manual_and_completions_and_no_service(built):
    assert files_under(built / "prefix") == SHARED | {"share/zsh/site-functions/_weir"}
    assert "WEIR_ADMIN_TOKEN" in run("zcat", built / "prefix/share/man/man1/weir.1.gz").stdout
    complete = '. "$0"; COMP_WORDS=(weir ser) COMP_CWORD=1; _weir; echo "${COMPREPLY[@]}"'
    assert run("bash", "-c", complete, built / "prefix/share/bash-completion/completions/weir").stdout == "serve\n"


def test_the_package_names_its_libraries_and_keeps_its_settings_private(built):
    control = {f"DEBIAN/{name}" for name in ("control", "md5sums", "conffiles", "postinst", "prerm")}
    assert files_under(built / "root") == control | {f"usr/{path}" for path in SHARED} | {
        "usr/share/zsh/vendor-completions/_weir", "lib/systemd/system/weir.service", "etc/weir/weir.env"}
    depends = run("dpkg-deb", "--field", built / "weir.deb", "Depends").stdout
    assert all(name in depends for name in ("libpq5", "libgit2", "libsodium", "libseccomp2", "ca-certificates", "tzdata"))
    listing = run("dpkg-deb", "--contents", built / "weir.deb").stdout.splitlines()
    assert [line.split()[:2] for line in listing if line.endswith("weir.env")] == [["-rw-------", "root/root"]]
