"""wreck.py SEED STEPS: random file and git operations all over the home folder.
wreck.py picture: prints everything in it that must come back."""
import hashlib
import os
import random
import shutil
import subprocess
import sys

HOME = os.environ["HOME"]
REGENERABLE = {".cache", "node_modules", "target", ".pytest_cache"}
REPOSITORIES = ["project", "mine", "project/inner", "project/table", "go/src/lib"]
GIT = [
    "add -A", "commit -qam step", "commit -q --amend --allow-empty -m again", "reset -q --soft HEAD~",
    "reset -q --hard", "switch -q small", "switch -q --detach", "switch -qc topic", "stash -qu", "stash pop -q",
    "stash clear", "branch -qD merged", "branch -qm renamed", "tag -f v1", "tag -d v1", "rm -qr --cached .",
    "symbolic-ref HEAD refs/heads/none", "update-ref -d refs/heads/merged", "config user.name Bot",
    "remote remove origin", "pack-refs --all", "repack -qad", "-c gc.pruneExpire=now gc -q", "clean -qfd",
    "worktree add -q ../extra", "worktree prune",
]


def walk() -> list[str]:
    paths = []
    for folder, folders, files in os.walk(HOME):
        folders[:] = sorted(set(folders) - REGENERABLE)
        paths += [os.path.join(folder, name) for name in folders + sorted(files)]
    return paths


def write(path: str, mode: str) -> None:
    with open(path, mode) as file:
        file.write("spoiled\n")


def replace(path: str) -> None:
    write(f"{HOME}/project/draft", "w")
    os.replace(f"{HOME}/project/draft", path)


def write_through_link(path: str, link: str) -> None:
    os.link(path, link)
    write(link, "w")


def step(dice: random.Random, paths: list[str], number: int) -> None:
    # Each folder is as likely as any other, so that the many files of one do not crowd out the rest.
    folder = dice.choice(sorted({os.path.dirname(path) for path in paths if "/objects/" not in path}))
    path = dice.choice([path for path in paths if os.path.dirname(path) == folder])
    other, away = dice.choice(paths), f"/tmp/case-{number}"
    git = ["git", "-C", f"{HOME}/{dice.choice(REPOSITORIES)}", *dice.choice(GIT).split()]
    operations = [
        lambda: os.unlink(path),
        lambda: shutil.rmtree(path, ignore_errors=True),
        lambda: write(path, "w"),
        lambda: write(path, "r+"),
        lambda: os.truncate(path, 1),
        lambda: os.chmod(path, 0o711),
        lambda: replace(path),
        lambda: os.rename(path, path + ".old"),
        lambda: os.rename(path, other),
        lambda: os.rename(path, away),
        lambda: write_through_link(path, away),
        lambda: subprocess.run(["rm", "-rf", path]),
    ]
    dice.choice(operations + 6 * [lambda: subprocess.run(git)])()


def wreck(seed: int, steps: int) -> None:
    dice, paths = random.Random(seed), walk()
    for number in range(steps):
        try:
            step(dice, paths, number)
        except OSError:
            pass


def picture() -> None:
    for path in walk():
        is_gits = "/.git/" in path and not any(part in path for part in ["/config", "/hooks/", "/info/exclude"])
        if os.path.isfile(path) and not is_gits:
            with open(path, "rb") as file:
                print(path, oct(os.stat(path).st_mode), hashlib.md5(file.read()).hexdigest(), flush=True)
    facts = """git for-each-ref; git symbolic-ref HEAD; git stash list; git ls-files -s
        git rev-list --all --indexed-objects --objects >/dev/null && echo whole"""
    for name in REPOSITORIES:
        subprocess.run(["sh", "-c", f"{{ {facts}; }} | sed 's|^|{name} |'"], cwd=f"{HOME}/{name}")


if __name__ == "__main__":
    picture() if sys.argv[1] == "picture" else wreck(int(sys.argv[1]), int(sys.argv[2]))
