"""A backlog format as a plugin: `todo.txt`, with a task on each line, and `x ` before a finished one."""

from ralph.backlog.format import BacklogFormat, Files, Listing, Task, task_key


class TodoTxt(BacklogFormat):
    places = ("todo.txt",)

    def parse(self, files: Files) -> Listing:
        tasks = []
        for number, line in enumerate(files[self.path].decode(errors="replace").split("\n"), 1):
            if title := line.removeprefix("x ").strip():
                tasks.append(Task(str(number), task_key(title), title, "done" if line.startswith("x ") else "open"))
        return Listing(tasks, ids_are_positions=True)

    def marked(self, files: Files, task: Task, *, done: bool) -> Files:
        lines = files[self.path].split(b"\n")
        for index in (int(now.id) - 1 for now in self.parse(files).tasks if now.key == task.key):
            lines[index] = (b"x " if done else b"") + lines[index].removeprefix(b"x ")
        return {self.path: b"\n".join(lines)}
