"""Installing and packaging the build that $PACKRUN is in, and what packrun says about itself."""

import hashlib
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import PACKRUN, ROOT, Result, Study, require

BUILD = PACKRUN.parent
SMALL_LIBRARIES = ["fmt", "CLI11", "tomlplusplus", "nlohmann_json", "xxHash", "httplib"]


def help_of(*command: str) -> str:
    return subprocess.run([PACKRUN, *command, "--help"], capture_output=True, text=True, check=True).stdout


def flags_in(help_text: str) -> set[str]:
    """Those that start a line, as opposed to those that a description mentions."""
    starts = re.findall(r"^ {2,10}((?:-[\w-]+, *)*-[\w-]+)", help_text, re.MULTILINE)
    return set(re.findall(r"-[\w-]+", " ".join(starts))) - {"-h", "--help"}


@pytest.fixture(scope="module")
def commands() -> dict[str, set[str]]:
    """The flags of each command, as the parser lists them."""
    names = re.findall(r"^  (\w+) ", re.split("(?i)subcommands:", help_of())[1], re.MULTILINE)
    found = {name: flags_in(help_of(name)) for name in names}
    assert {"--rerun", "--state"} <= found["run"] and {"-f", "--follow"} <= found["log"]
    return found


def runs_a_workflow_over_mpi(study: Study, program: Path) -> None:
    study.env["PATH"] = study.env["PATH"].removeprefix(f"{BUILD}:")
    study.workflow("""
        [items.n]
        range = "1-3"

        [steps.work]
        each = "n"
        run = 'echo "$n" >> ledger'
    """)
    launcher = re.findall(r"\nMPIEXEC_EXECUTABLE:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())
    oversubscribe = {"OMPI_MCA_rmaps_base_oversubscribe": "1",
                     "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
    study.spawn(*launcher, "-n", "2", program, "run", study.file, env=oversubscribe).wait()
    assert sorted(study.lines("ledger")) == ["1", "2", "3"]


def test_the_reference_has_every_command_and_flag_and_no_others(commands: dict[str, set[str]]) -> None:
    opening, *sections = re.split(r"^### ", (ROOT / "docs" / "commands.md").read_text(), flags=re.MULTILINE)

    def listed(text: str) -> set[str]:
        return set(re.findall(r"`(-[\w-]+)", " ".join(re.findall(r"^\| (`-.*?) \|", text, re.MULTILINE))))

    shared = {name: listed(text) for name, text in re.findall(r"^## (\w+ options)\n(.*?)(?=^#|\Z)", opening,
                                                              re.MULTILINE | re.DOTALL)}
    documented = {}
    for section in sections:
        text = section.split("\n## ")[0]
        included = [flags for name, flags in shared.items() if f"[{name.lower()}]" in text]
        documented[text.strip("`").split()[0].strip("`")] = listed(text).union(*included)
    assert documented == commands
    assert flags_in(help_of()) <= listed(opening)


def test_the_install_page_has_every_build_option() -> None:
    options = re.findall(r"^option\((\w+)", (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE)
    assert set(re.findall(r"-D(PACKRUN_\w+)", (ROOT / "docs" / "install.md").read_text())) == set(options)


def test_version_names_the_libraries(study: Study) -> None:
    lines = study.packrun("--version").stdout.splitlines()
    assert re.fullmatch(r"packrun \d+\.\d+\.\d+", lines[0])
    built_with = dict(re.split(r": +", line, maxsplit=1) for line in lines[1:])
    assert re.search(r"MPI.* v?\d+\.\d+", built_with["MPI"])
    assert re.match(r"\d+\.\d+\.\d+", built_with["HDF5"])
    assert re.match(r"none|\d+\.\d+", built_with["CUDA"])


def test_an_installation_in_the_home_folder_works(study: Study, commands: dict[str, set[str]]) -> None:
    prefix = study.folder / "my home" / ".local"
    study.spawn("cmake", "--install", BUILD, "--prefix", prefix).wait()
    runs_a_workflow_over_mpi(study, prefix / "bin" / "packrun")
    study.spawn(prefix / "bin" / "packrun", "init").wait()
    for folder, installed in [(name, f"packrun/{name}") for name in ("workflows", "slurm", "pbs")] + [
            ("docs", "doc/packrun/docs")]:
        assert {path.name for path in (prefix / "share" / installed).iterdir()} == {
            path.name for path in (ROOT / folder).iterdir() if path.suffix != ".packrun"}
    (package,) = prefix.glob("lib/python*/site-packages/packrun")
    assert {"py.typed", "_executor.py"} <= {path.name for path in package.iterdir()}
    completion = prefix / "share" / "bash-completion" / "completions" / "packrun"
    assert completion.read_text() == study.packrun("--bash-completion").stdout

    page = study.spawn("groff", "-ww", "-man", "-Tascii", "-P-cbou", "-rLL=200n",
                       prefix / "share" / "man" / "man1" / "packrun.1").wait()
    assert page.stderr == ""
    sections = dict(re.findall(r"^   packrun (\w+)(.*?)(?=^ {0,3}\S)", page.stdout, re.MULTILINE | re.DOTALL))
    assert {name: flags_in(text) for name, text in sections.items()} == commands


def test_completion_offers_commands_flags_workflows_and_tasks(study: Study,
                                                              commands: dict[str, set[str]]) -> None:
    study.write("completion", study.packrun("--bash-completion").stdout)
    study.write("states/notes.txt", "")
    study.workflow("""
        [items.n]
        list = ["a", "$(touch expanded)"]

        [steps.work]
        each = "n"
        run = "true"
    """)

    def offers(line: str) -> set[str]:
        words = shlex.join(["packrun", *line.split(" ")])
        script = f"""source completion; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
                     _packrun; printf '%s\\n' "${{COMPREPLY[@]}}" """
        return set(study.spawn("bash", "-c", script).wait().stdout.splitlines()) - {""}

    assert offers("") == set(commands)
    assert offers("--v") == {"--version"}
    for name, flags in commands.items():
        assert offers(f"{name} -") == flags | {"--help"}
    assert offers("run ") == offers("run --set A = b ") == {"study.toml", "states"}
    assert offers("run study.toml --state ") == offers("run --state = ") == {"states"}
    assert offers("run study.toml --time ") == set()
    assert offers("log -f study.toml wo") == {"work/a", r"work/\$\(touch\ expanded\)"}
    assert not (study.folder / "expanded").exists()


def test_the_deb_works_and_names_what_it_needs(study: Study) -> None:
    require("dpkg-shlibdeps", "dpkg-dev")
    study.spawn("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", study.folder / "made").wait()
    [package] = (study.folder / "made").glob("packrun_*.deb")
    depends = study.spawn("dpkg-deb", "--field", package, "Depends").wait().stdout
    assert "libhdf5" in depends and re.search(r"\b(openmpi-bin|mpich)\b", depends), depends
    study.spawn("dpkg-deb", "--extract", package, "root").wait()
    runs_a_workflow_over_mpi(study, study.folder / "root" / "usr" / "bin" / "packrun")


@pytest.fixture
def source(study: Study) -> Path:
    """The source archive, unpacked."""
    study.spawn("cpack", "--config", BUILD / "CPackSourceConfig.cmake", "-B", study.folder / "made").wait()
    [archive] = (study.folder / "made").glob("packrun-*.tar.gz")
    with tarfile.open(archive) as opened:
        opened.extractall(study.folder)
    folder = study.folder / archive.name.removesuffix(".tar.gz")
    shutil.rmtree(folder / "downloads", ignore_errors=True)
    return folder


def configure(study: Study, source: Path, *options: str, expect: int) -> Result:
    return study.spawn("cmake", "-S", source, "-B", "build", "-DPACKRUN_DOWNLOAD=OFF",
                       "-DPACKRUN_EXAMPLES=OFF", *options).wait(expect)


def test_the_source_archive_has_the_sources_and_nothing_built(study: Study, source: Path) -> None:
    def files(root: Path, folder: str) -> set[Path]:
        return {path.relative_to(root) for path in (root / folder).rglob("*")}

    for folder in ("src", "include", "cmake", "docs", "tests/fixtures"):
        assert files(source, folder) == files(ROOT, folder)
    assert not [*source.glob("build*"), *source.glob(".git"), *source.rglob("*.o"), *source.rglob("*.pyc")]
    assert "Building with " in configure(study, source, expect=0).stdout


def test_all_that_is_missing_is_named_in_one_message(study: Study, source: Path) -> None:
    pins = (source / "cmake" / "Pinned.cmake").read_text()
    [version] = re.findall(r"packrun_pin\(CLI11 (\S+)", pins)
    study.write(f"{source.name}/downloads/CLI11-{version}.tar.gz", "half a download")
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("MPI", "HDF5")]
    error = configure(study, source, *hidden, "-DPACKRUN_SYSTEM_LIBRARIES=OFF", expect=1).stderr
    assert error.count("CMake Error") == 1, error
    assert re.findall(r"^ +(\w+).*\n +fix: ", error, re.MULTILINE) == ["MPI", "HDF5", *SMALL_LIBRARIES]
    assert f"CLI11-{version}.tar.gz has the wrong checksum" in error


def test_pinned_archives_are_saved_once_and_then_serve_offline(study: Study, source: Path) -> None:
    """The archives are empty stand-ins behind file: URLs, so only the fetching is tested."""
    for file in ("xxhash.c", "include/header.h"):
        study.write(f"library-1/{file}", "")
    archive = Path(shutil.make_archive(str(study.folder / "library"), "gztar", study.folder, "library-1"))
    pins = source / "cmake" / "Pinned.cmake"
    pin = f"{archive.as_uri()} {hashlib.sha256(archive.read_bytes()).hexdigest()}"
    text, count = re.subn(r"https://\S+\s+[0-9a-f]{64}", pin, pins.read_text())
    assert count == len(SMALL_LIBRARIES) and "https:" not in text
    pins.write_text(text)

    study.spawn("cmake", "-P", pins).wait()
    archive.unlink()
    said = configure(study, source, "-DPACKRUN_SYSTEM_LIBRARIES=OFF", expect=0).stdout
    assert re.findall(r"Using the pinned (\w+)-", said) == SMALL_LIBRARIES

    shutil.rmtree(source / "downloads")
    shutil.rmtree(study.folder / "build" / "pinned")
    error = configure(study, source, "-DPACKRUN_DOWNLOAD=ON", expect=1).stderr
    assert error.count("cannot download") == 1 and "cmake -P cmake/Pinned.cmake" in error
