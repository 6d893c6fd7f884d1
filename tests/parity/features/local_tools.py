"""The SDK's other kinds of tool that run in the program. A catalog refuses them, and the library runs them.

None of these touches the machine.
"""

from agents import Agent, ApplyPatchTool, Computer, ComputerTool, CustomTool, LocalShellTool, ShellTool

from tests.parity.case import Case, responses_feature
from tests.parity.provider import Items


def _calling(kind, **fields):
    return Items({"type": kind, "id": f"{kind}_1", "call_id": "c1", "status": "completed", **fields})


def _used_and_remembered(tool, reply):
    return Case(Agent("desk", tools=[tool]), [reply, "Done.", "Bye."], ["Hello", "Thanks"])


def _shell(app, **options):
    def execute(request):
        app.saw("shell", request.data.action.commands)
        return "notes.txt"

    return ShellTool(execute, **options)


_LIST_FILES = _calling("shell_call", action={"commands": ["ls"]})


@responses_feature
def shell_tool(app):
    return _used_and_remembered(_shell(app), _LIST_FILES)


@responses_feature
def shell_tool_on_approval(app):
    def decide(context, item):
        app.saw("decide", item.name)
        return {"approve": False, "reason": "Not today."}

    return _used_and_remembered(_shell(app, needs_approval=True, on_approval=decide), _LIST_FILES)


@responses_feature
def local_shell_tool(app):
    def execute(request):
        app.saw("local_shell", request.data.action.command)
        return "notes.txt"

    reply = _calling("local_shell_call", action={"type": "exec", "command": ["ls"], "env": {}})
    return _used_and_remembered(LocalShellTool(execute), reply)


@responses_feature
def apply_patch_tool(app):
    class Editor:
        def create_file(self, operation):
            app.saw("edit", operation.type, operation.path, operation.diff)
            return "Edited."

        update_file = delete_file = create_file

    reply = _calling("apply_patch_call", operation={"type": "create_file", "path": "notes.txt", "diff": "+tea\n"})
    return _used_and_remembered(ApplyPatchTool(Editor()), reply)


@responses_feature
def custom_tool(app):
    def query(context, text):
        app.saw("query", text)
        return "1 row"

    reply = _calling("custom_tool_call", name="sql", input="SELECT 1")
    return _used_and_remembered(CustomTool("sql", "Run a query.", query), reply)


@responses_feature
def computer_tool(app):
    class Screen(Computer):
        environment, dimensions = "browser", (800, 600)

        def screenshot(self):
            app.saw("screenshot")
            return "AAAA"

        def click(self, *where):
            app.saw("act", *where)

        double_click = drag = keypress = move = scroll = type = wait = click

    click = {"type": "click", "x": 1, "y": 2, "button": "left"}
    return _used_and_remembered(
        ComputerTool(Screen()), _calling("computer_call", action=click, pending_safety_checks=[])
    )
