#!/usr/bin/env python3
"""Records what the real binaries print for each scene, with -json and without.

usage: TF_CLI_CONFIG_FILE=FILE record.py BINARY...

FILE names a mirror that has hashicorp/random and hashicorp/local. Each binary gives one file beside this script.
"""
import contextlib, fcntl, json, os, pathlib, pty, re, shutil, subprocess, sys, tempfile, termios, tty

MAIN = '''variable "env" { default = "dev" }
resource "terraform_data" "a" {
  input            = var.env
  triggers_replace = var.env
  provisioner "local-exec" { command = "echo hello; printf '  [bold]two \\\\033[31mred \\\\n'" }
  lifecycle { create_before_destroy = true }
}
output "env" { value = terraform_data.a.output }
'''
OUTPUTS = '''output "secret" {
  value     = "x"
  sensitive = true
}
output "list" { value = tolist(["a", null, "b\\nc"]) }
output "set" { value = toset([10, 9, 1.5, 1e30, 0.0000001]) }
output "text" { value = "one\\n  two\\nEOT\\n" }
output "quoted" { value = "é \\"$${x}\\" \\t \\u001b [red] <" }
output "nested" { value = { m = tomap({ "a b" = true }), e = [], o = {}, l = slice(tolist([1]), 0, 0), t = [1, { s = "x\\n\\ny" }] } }
output "nulls" {
  value = [null, tonumber(null), tobool(null), true ? null : tolist(["a"]), true ? null : toset([1]), true ? null : tomap({ a = 1 }), true ? null : { a = 1 }]
}
'''
WARN = '''check "c" {
  assert {
    condition     = var.env == "prod"
    error_message = "Not production, which this sentence says at such a length that it has to be wrapped onto a second line.\\n  An indented line is left as it is, however long it may be, and this one is quite long."
  }
}
'''
ERRORS = '''locals {
  m = { a = "x" }
  n = 1
}
output "index" { value = local.m["b${local.n}"] }
output "call" { value = cidrsubnet(local.m.a, local.n, 1) }
output "variadic" { value = max(local.n, local.m.a) }
resource "terraform_data" "r" {
  input = [
    1,
  ] + local.n
}
'''
FAULTS = "".join('resource "terraform_data" "w%d" { input = [][%d] }\n' % (n, n) for n in range(3))
QUOTED = "".join('resource "terraform_data" "q%d" { depends_on = ["terraform_data.a"] }\n' % n for n in range(3))
PAIRS = WARN + WARN.replace('"c"', '"d"') + "".join(QUOTED.splitlines(True)[:2]).replace('q1" { depends_on = ["terraform_data.a', 'q1" { depends_on = ["terraform_data.q0')
RANDOM = '''import {
  to = random_integer.n
  id = "5,1,9"
}
resource "random_integer" "n" {
  min = 1
  max = 9
}
'''
EPHEMERAL = 'ephemeral "random_password" "p" { length = 8 }\nlocals { p = ephemeral.random_password.p.result }\n'
DATA = 'data "terraform_remote_state" "s" {\n  backend = "local"\n  config  = { path = "empty.json" }\n}\n'
FAILS = 'resource "terraform_data" "f" {\n  input = terraform_data.a.id\n  provisioner "local-exec" { command = "exit 3" }\n}\n'
SLOW = 'resource "terraform_data" "s" {\n  input = terraform_data.a.id\n  provisioner "local-exec" { command = "%s" }\n}\n'
ACTION = '''action "local_command" "c" {
  config {
    command   = "echo"
    arguments = ["hi"]
  }
}
resource "terraform_data" "t" {
  input = terraform_data.a.id
  lifecycle {
    action_trigger {
      events  = [after_create]
      actions = [action.local_command.c]
    }
  }
}
'''
FORGET = 'removed {\n  from = terraform_data.a\n  lifecycle { destroy = false }\n}\n'
DRIFTS = 'resource "local_file" "f" {\n  filename = "x.tf"\n  content  = "# emptied before the command"\n}\n'
GENERATE = 'import {\n  to = terraform_data.n\n  id = "n"\n}\n'
APPLY, AUTO = "apply -auto-approve", {"TF_IN_AUTOMATION": "1"}
SCENES = [  # name, x.tf, a command to run first, the command, and other settings
    ("plan", "", "", "plan", {}),
    ("plan-out", WARN, "", "plan -no-color -out=tf.plan", {}),
    ("plan-automation", WARN, "", "plan -compact-warnings", {"env": AUTO}),
    ("plan-empty", WARN, APPLY, "plan", {}),
    ("plan-target", QUOTED, "", "plan -target=terraform_data.a", {}),
    ("plan-compact", QUOTED, "", "plan -no-color -compact-warnings -target=terraform_data.a", {}),
    ("plan-errors", ERRORS, "", "plan", {}),
    ("plan-errors-plain", QUOTED + FAULTS, "", "plan -no-color -compact-warnings", {}),
    ("plan-syntax", 'locals {\n  a = \n', "", "plan", {"init": False}),
    ("plan-variable", 'variable "region" { description = "Where.\\nSay." }\n', "", "plan", {"stdin": "eu\n"}),
    ("plan-terminal", WARN, "", "plan", {"width": 50}),
    ("plan-terminal-plain", WARN, "", "plan -no-color -out=tf.plan", {"width": 31}),
    ("plan-pairs", PAIRS, "", "plan -no-color", {}),
    ("plan-pairs-compact", PAIRS, "", "plan -no-color -compact-warnings", {}),
    ("plan-undeclared", "", "", "plan -no-color -var-file=x.tfvars", {}),
    ("plan-locked", "", APPLY, "plan -lock-timeout=2s", {"locked": True}),
    ("plan-bad-var", 'variable "n" { type = list(number) }\n', "", "plan -var=n=[", {}),
    ("plan-data", DATA, "", "plan", {}),
    ("plan-ephemeral", EPHEMERAL, "", "plan", {"since": (1, 10)}),
    ("apply", OUTPUTS, "", APPLY, {}),
    ("apply-yes", "", "", "apply", {"stdin": "yes\n"}),
    ("apply-no", WARN, "", "apply", {"stdin": "no\n"}),
    ("apply-warning", WARN, "", APPLY + " -no-color", {}),
    ("apply-target", QUOTED, "", APPLY + " -no-color -target=terraform_data.a", {}),
    ("apply-yes-warnings", PAIRS, "", "apply -no-color", {"stdin": "yes\n"}),
    ("apply-empty", "", APPLY, APPLY, {}),
    ("apply-deposed", "", APPLY, APPLY + " -var=env=qa", {}),
    ("apply-saved", "", "plan -out=tf.plan", "apply tf.plan", {}),
    ("apply-fails", FAILS, "", APPLY, {}),
    ("apply-import", RANDOM, "", APPLY, {}),
    ("apply-action", ACTION, "", APPLY, {"since": (1, 14)}),
    ("apply-forget", "", APPLY, APPLY, {"since": (1, 7), "then": FORGET}),
    ("apply-update", "", APPLY, APPLY + " -var=env=qa", {"main": 'variable "env" { default = "dev" }\nresource "terraform_data" "u" { input = var.env }\n'}),
    ("destroy-slow", SLOW.replace("{ command", "{\n when = destroy\n command").replace('" }', '"\n}') % "sleep 11", APPLY, "destroy -auto-approve", {}),
    ("apply-slow", SLOW % "sleep 11", "", APPLY, {}),
    ("apply-interrupt", SLOW % "kill -INT $PPID; exec sleep 5", "", APPLY, {}),
    ("apply-refresh-only", "", APPLY, "apply -refresh-only", {"stdin": "yes\n", "main": DRIFTS}),
    ("apply-workspace", "", "", "apply", {"stdin": "no\n", "workspace": "qa"}),
    ("apply-refresh-workspace", "", APPLY, "apply -refresh-only", {"stdin": "no\n", "workspace": "qa", "main": DRIFTS}),
    ("destroy-workspace", "", APPLY, "destroy", {"stdin": "no\n", "workspace": "qa"}),
    ("plan-generate", GENERATE, "", "plan -no-color -generate-config-out=gen.tf", {"main": ""}),
    ("destroy", "", APPLY, "destroy", {"stdin": "yes\n"}),
    ("destroy-no", "", APPLY, "destroy -no-color", {"stdin": "no\n"}),
    ("tofu-concise", DATA, APPLY, APPLY + " -concise -var=env=qa", {}),
    ("tofu-warnings", QUOTED, "", "plan -consolidate-warnings=false", {}),
    ("tofu-errors", FAULTS, "", "plan -consolidate-errors", {}),
]


def run(binary, where, line, settings):
    env = dict(os.environ, CHECKPOINT_DISABLE="1", **settings.get("env", {}))
    args = line.split()
    if args[0] in ("plan", "apply", "destroy"):
        args.insert(1, "-parallelism=1")
    with contextlib.ExitStack() as stack:
        if settings.get("locked"):
            (where / ".terraform.tfstate.lock.info").write_text('{"ID": "other"}')
            fcntl.lockf(stack.enter_context(open(where / "terraform.tfstate", "r+")), fcntl.LOCK_EX)
        if "width" not in settings:
            return subprocess.run([binary, *args], cwd=where, env=env, input=settings.get("stdin", ""), capture_output=True, text=True)
        screen, terminal = pty.openpty()
        tty.setraw(terminal)
        termios.tcsetwinsize(terminal, (24, settings["width"]))
        result = subprocess.run([binary, *args], cwd=where, env=env, stdout=terminal, stderr=terminal)
        os.close(terminal)
        printed = b""
        with contextlib.suppress(OSError):  # the end of a terminal's output
            while chunk := os.read(screen, 4096):
                printed += chunk
        result.stdout, result.stderr = printed.decode(), ""
        return result


def record(binary, root, source, first, line, settings):
    """Runs the command as it is, and then as a plan with -json, a show and an apply with -json."""
    human, machine = root / "human", root / "machine"
    human.mkdir(parents=True)
    (human / "main.tf").write_text(settings.get("main", MAIN))
    (human / "x.tfvars").write_text("x = 1\n")
    (human / "empty.json").write_text('{"version": 4, "lineage": "x", "serial": 1}')
    if settings.get("init", True):
        (human / "x.tf").write_text(source)
    for step in filter(None, ["init", "workspace" in settings and "workspace new " + settings["workspace"], first]):
        run(binary, human, step, {}).check_returncode()
    (human / "x.tf").write_text(source)
    if "then" in settings:
        (human / "main.tf").write_text(settings["then"])
    shutil.copytree(human, machine, symlinks=True)
    real = run(binary, human, line, settings)
    scene = {"args": line, "automation": "env" in settings, "stdin": settings.get("stdin", ""), "width": settings.get("width", 0)}
    scene.update(workspace=settings.get("workspace", "default"), stdout=real.stdout, stderr=real.stderr)
    command, *flags = line.split()
    if flags != ["tf.plan"]:
        plain = [f for f in flags if f.startswith(("-var", "-target", "-refresh-only", "-lock", "-generate"))] + ["-destroy"] * (command == "destroy")
        plan = run(binary, machine, " ".join(["plan -json -out=tf.plan", *plain]), {"env": {"TF_VAR_region": "eu"}, "locked": "locked" in settings})
        scene["plan"] = plan.stdout.splitlines()
        if (machine / "tf.plan").exists():
            scene["diff"] = run(binary, machine, "show -no-color tf.plan" if "-no-color" in flags else "show tf.plan", settings).stdout
    if command != "plan" and scene["stdin"] != "no\n":
        scene["apply"] = run(binary, machine, "apply -json tf.plan", {}).stdout.splitlines()
    return scene


def main():
    for binary in sys.argv[1:]:
        product, *version = re.match(r"(\w+) v(\d+)\.(\d+)", run(binary, ".", "version", {}).stdout).groups()
        scenes = {}
        with tempfile.TemporaryDirectory() as root:
            for name, source, first, line, settings in SCENES:
                if (product == "OpenTofu" or not name.startswith("tofu")) and tuple(map(int, version)) >= settings.get("since", ()):
                    scenes[name] = record(binary, pathlib.Path(root, name), source, first, line, settings)
        text = json.dumps(scenes, indent=1, ensure_ascii=False)
        text = re.sub(r',\\"@module\\":\\"\w+\.ui\\",\\"@timestamp\\":\\"[^"]*"', "", text)
        text = re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UUID", text)
        text = re.sub(r"deposed object [0-9a-f]{8}", "deposed object KEY", text)
        pathlib.Path(__file__).with_name(f"{product.lower()}-{'.'.join(version)}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
