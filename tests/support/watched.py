"""A clone of a forge's repository, in which `ralph watch` runs."""

import contextlib
import shutil
import signal

from tests.support.project import wait_until

BRANCH = "ralph/issue-1"
# It does what the prompt's last `DO name` asks for.
OBEYS = "import re; write(re.findall(r'DO (\\S+)', prompt)[0], f'{call}\\n'); complete()"


class Shop:
    def __init__(self, project, forge):
        self.project, self.forge = project, forge
        project.env |= forge.env
        project.configure(tracker=forge.config, checks=["test ! -e broken"])
        self.clone()

    def clone(self):
        """Starts again as a CI job does, with a fresh clone and no history."""
        project = self.project
        for folder in (project.path, project.base / "state"):
            shutil.rmtree(folder, ignore_errors=True)
        project.path.mkdir()
        project.git("clone", "--quiet", self.forge.clone_url, ".")

    def watch(self, *flags, code=0):
        """Does all that is due, and gives the issues by their numbers."""
        ran = self.project.ralph("watch", "--once", "--json", "--interval", "0.2", *flags)
        assert ran.code == code
        return {int(issue["id"]): issue for issue in ran.json["issues"]}

    def states(self, *flags, **expected):
        return {number: issue["state"] for number, issue in self.watch(*flags, **expected).items()}

    @contextlib.contextmanager
    def watching(self, *flags):
        log, before = self.project.outside / "watch.log", self.project.processes()
        with log.open("w") as stream:
            process = self.project.start("watch", "--interval", "0.1", *flags, stdout=stream, stderr=stream)
        try:
            yield log
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait(60)
            print(log.read_text())
        assert (process.returncode, "Traceback" in log.read_text()) == (130, False)
        wait_until(lambda: self.project.processes() == before)

    def opened(self, agent=OBEYS, body="DO first.txt"):
        """Takes the first issue as far as its pull request, and gives that one's number."""
        self.project.agent(agent)
        self.forge.open_issue("Add a file", body)
        assert self.states() == {1: "in review"}
        return self.forge.pulls()[0].number

    def comment(self, number=1):
        """Ralph's one comment, as people see it."""
        [own] = [text for text in self.forge.comments(number) if text.startswith("<!-- ralph:")]
        return own.partition("-->")[2]

    def wait_for_comment(self, text, number=1):
        wait_until(lambda: any(text in comment for comment in self.forge.comments(number)))

    def pushed(self, branch=BRANCH):
        """Fetches the branch, and gives its commit."""
        self.project.git("fetch", "--quiet", self.forge.clone_url, f"+{branch}:refs/seen", "+main:refs/seen-main")
        return self.project.git("rev-parse", "refs/seen")

    def subjects(self, branch=BRANCH):
        """Of the pushed commits that main lacks, oldest first."""
        return self.project.git("log", "--reverse", "--format=%s", self.pushed(branch), "^refs/seen-main").splitlines()

    def files(self, branch=BRANCH):
        return set(self.project.git("ls-tree", "-r", "--name-only", self.pushed(branch)).split()) - {"README.md"}

    def prompts(self):
        return [call["prompt"] for call in self.project.calls()]
