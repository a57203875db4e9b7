"""Lists the RPCs, fields and enum values of the API, one on each line."""

import collections
import subprocess

from tests.support.daemon import CONDA, ROOT

# The user docs name this folder as the definition of the JSON output.
PUBLISHED = ROOT / "proto/mlstack/v1"
GRPCURL = CONDA / "bin/grpcurl"


def decode(descriptor_set):
    """Returns the files of a FileDescriptorSet. Each message maps a field to a list of values."""
    command = ["protoc", "--decode=google.protobuf.FileDescriptorSet"]
    with descriptor_set.open("rb") as encoded:
        text = subprocess.check_output(
            [*command, "google/protobuf/descriptor.proto"], stdin=encoded, text=True
        )
    open_messages = [collections.defaultdict(list)]
    for line in map(str.strip, text.splitlines()):
        if line == "}":
            open_messages.pop()
        elif line.endswith(" {"):
            inner = collections.defaultdict(list)
            open_messages[-1][line.removesuffix(" {")].append(inner)
            open_messages.append(inner)
        else:
            key, _, value = line.partition(": ")
            open_messages[-1][key].append(value.strip('"'))
    return open_messages[0]["file"]


def type_of(field):
    [name] = field["type_name"] or [field["type"][0].removeprefix("TYPE_").lower()]
    if field["label"] == ["LABEL_REPEATED"]:
        return f"repeated {name.lstrip('.')}"
    # A field that is a message can be absent with or without the word `optional`.
    optional = field["proto3_optional"] and field["type"] != ["TYPE_MESSAGE"]
    return f"{'optional ' if optional else ''}{name.lstrip('.')}"


def type_lines(scope, messages, enums):
    for enum in enums:
        for value in enum["value"]:
            yield f"{scope}.{enum['name'][0]}", f"{value['name'][0]} = {value['number'][0]}"
    for message in messages:
        name = f"{scope}.{message['name'][0]}"
        for field in message["field"]:
            yield name, f"{field['name'][0]} = {field['number'][0]} {type_of(field)}"
        yield from type_lines(name, message["nested_type"], message["enum_type"])


def rpc_lines(package, service):
    for method in service["method"]:
        request, reply = (
            f"{'stream ' if method[streams] == ['true'] else ''}{method[kind][0].lstrip('.')}"
            for streams, kind in (
                ("client_streaming", "input_type"),
                ("server_streaming", "output_type"),
            )
        )
        yield f"{package}.{service['name'][0]}", f"{method['name'][0]} ( {request} ) {reply}"


def reachable(descriptor_set, roots):
    """The lines of these services or messages, and of every type that they use."""
    members = collections.defaultdict(list)
    for file in decode(descriptor_set):
        [package] = file["package"]
        rpcs = [line for service in file["service"] for line in rpc_lines(package, service)]
        for name, line in [*rpcs, *type_lines(package, file["message_type"], file["enum_type"])]:
            members[name].append(line)
    seen, pending = set(), set(roots)
    while pending:
        seen |= pending
        words = {word for name in pending for line in members[name] for word in line.split()}
        pending = (words & members.keys()) - seen
    return {f"{name} {line}" for name in seen for line in members[name]}


def served(machine):
    """What the running daemon offers through reflection."""
    output = machine.folder / "served.protoset"
    address = ["-plaintext", f"unix://{machine.config['socket']}"]
    services = subprocess.check_output([GRPCURL, *address, "list"], text=True).split()
    services = [name for name in services if not name.startswith("grpc.reflection.")]
    subprocess.check_output([GRPCURL, "-protoset-out", output, *address, "describe"])
    return reachable(output, services)


def published(scratch, messages):
    """These messages, as the published .proto files define them."""
    output = scratch / "published.protoset"
    options = [f"--proto_path={PUBLISHED.parents[1]}", f"--descriptor_set_out={output}"]
    subprocess.run(["protoc", *options, *PUBLISHED.glob("*.proto")], check=True)
    return reachable(output, messages)
