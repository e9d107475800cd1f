import os
import pty
import shutil
import signal
import subprocess

import pytest

from asyncrl.config.files import parse_yaml
from tests.support.in_process import TOYS, Rig


@pytest.mark.parametrize("command", ["train", "evaluate", "plot", "export"])
def test_help_imports_nothing_heavy(shell, command):
    result = shell.run(f"python -X importtime -m asyncrl.cli.{command} --help")
    assert "--version" in result.out
    imported = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert "argparse" in imported
    assert not imported & {"tensorflow", "numpy", "gymnasium"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train", "--env CartPole"),
        ("train --env CartPol", "Did you mean 'CartPole'"),
        ("train --env CartPole --worker 2", "Did you mean '--workers'"),
        ("train --env CartPole --steps", "expected one argument"),
        ("train --env CartPole --steps lots", "200k"),
        ("train --env CartPole --replay uniform", "works with: dqn"),
        ("train --env Pendulum --algo dqn", "needs discrete actions"),
        ("train --env Pong --algo dqn --set replay.capacity=1G", "GB of memory"),
        ("train --config missing.yaml", "missing.yaml"),
        ("train --resume nowhere", "not a run directory"),
        ("train --env CartPole --out /dev/null/run", "/dev/null/run"),
        ("train --env CartPole --grid algo=a3c,ppo --set algo.clip=0.1", "algo=a3c: algo.clip"),
        ("train --env CartPole --no-save --out run", "--no-save has no directory"),
        ("train --env CartPole --grid algo=a3c --grid algo.name=ppo", "given in another way"),
        ("plot nowhere --out x.png", "there is no nowhere"),
        ("export x.h5 --out x.onnx", "no checkpoint"),
        ("eval", "FILE"),
        ("eval saved_model.h5", "no checkpoint"),
        ("eval /dev/zero", "not a file"),
        ("eval x.h5 --epsilon -1", "epsilon"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(shell, command, message):
    result = shell.run(f"asyncrl-{command}", 2)
    assert message in result.err
    assert (result.out, len(result.err.splitlines())) == ("", 1)
    assert [path for path in shell.folder.iterdir() if not path.name.startswith(".")] == []


def test_a_run_is_never_overwritten(shell):
    path = Rig("env=CartPole").save(shell.folder / "run/saved_model.h5")
    before = path.read_bytes()
    assert "--resume" in shell.run("asyncrl-train --env CartPole --out run", 2).err
    assert path.read_bytes() == before


def test_an_error_while_building_shows_the_users_traceback(shell):
    result = shell.run(f"asyncrl-train --env {TOYS}:unbuildable", 1)
    assert result.err.count("File ") == 1
    assert "KeyError: 'no licence server'" in result.err


def test_a_dry_run_prints_settings_that_config_takes_back(shell):
    (shell.folder / "loud.py").write_text(f"print('hello')\nfrom {TOYS} import Counter")
    (shell.folder / "mine.yaml").write_text("seed: 1\nworkers: 3\nalgo: {name: dqn, gamma: 0.5}")
    first = shell.run(
        "asyncrl-train --env loud:Counter --config mine.yaml --seed 2 "
        "--set algo.gamma=0.25 --dry-run"
    )
    settings = parse_yaml(first.out, "")
    assert (settings["seed"], settings["workers"], settings["algo"]["gamma"]) == (2, 3, 0.25)
    (shell.folder / "all.yaml").write_text(first.out)
    assert shell.run("asyncrl-train --config all.yaml --dry-run").out == first.out
    assert not (shell.folder / "runs").exists()


def test_a_terminal_gets_a_live_bar(shell):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        ["asyncrl-train", "--env", "CartPole", "--workers", "1", "--max-time", "2s"],
        cwd=shell.folder,
        env={**shell.environment, "TERM": "xterm", "COLUMNS": "100", "PYTHONIOENCODING": "utf-8"},
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    screen = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while True:  # Reading fails once every process has closed the terminal.
            screen += terminal.read(4096)
    assert process.wait() == 0
    redraws = [part for part in screen.decode().split("\x1b[2K") if "steps/s" in part]
    assert len(redraws) > 2
    assert all(word in redraws[-1] for word in ("━", "score", "1 worker", "0:00:00 left"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("reaction", ["raise AttributeError", "time.sleep(600)"])
def test_a_signal_ends_a_command_even_if_its_exception_is_lost(shell, number, reaction):
    script = f"""
import os, time
from asyncrl.processes.main import run_command
def command():
    try:
        os.kill(os.getpid(), {int(number)})
        time.sleep(600)
    except BaseException:
        {reaction}
run_command("test", command)
"""
    assert shell.run(["python", "-c", script], 128 + number).err == ""


def test_json_is_alone_on_standard_output(shell):
    Rig(f"env={TOYS}:Dice").save(shell.folder / "model.h5")
    assert "--trust" in shell.run("asyncrl-eval model.h5", 2).err
    result = shell.evaluate("model.h5 --trust --episodes 3")
    assert len(result["returns"]) == len(result["lengths"]) == 3
    assert result["mean"] == pytest.approx(sum(result["returns"]) / 3)


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="a window needs Xvfb")
def test_the_window_shows_atari_in_colour(shell):
    Rig("env=Breakout network.hidden=[]").save(shell.folder / "model.h5")
    server = shell.start("Xvfb -displayfd 1 -nolisten tcp -screen 0 800x700x24 -fbdir .")
    try:
        number = server.wait_for(lambda: server.out.strip(), "the display")
        shell.environment["DISPLAY"] = f":{number}"
        player = shell.start("asyncrl-eval model.h5 --render --episodes 1000")
        # The framebuffer holds blue, green, red, unused. The lowest bricks are 144 × 6, zoomed 3×.
        bricks = bytes([200, 72, 66])
        screen = shell.folder / "Xvfb_screen0"
        player.wait_for(lambda: screen.read_bytes().count(bricks) > 7000, "blue bricks")
        player.process.terminate()
        player.finish(143)
    finally:
        server.process.terminate()
        server.process.wait()
    assert not (shell.folder / "model.mp4").exists()
