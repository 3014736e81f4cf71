"""usage: compare_protos.py OUR_FOLDER CLASSPATH

Compiles our .proto files and those in the first jar of CLASSPATH, and fails if the descriptors differ.
"""

import difflib
import sys
import tempfile
import zipfile
from importlib.resources import files
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc


def describe(folder, service, scratch):
    """Every message, enum and service, as lines of text. File names and options do not count."""
    output = scratch / "descriptors"
    includes = [f"-I{folder}", f"-I{files('grpc_tools') / '_proto'}"]
    if protoc.main(["protoc", *includes, "--include_imports", f"--descriptor_set_out={output}", service]):
        sys.exit(f"{service} does not compile")
    described = []
    for file in FileDescriptorSet.FromString(output.read_bytes()).file:
        for method in (method for service in file.service for method in service.method):
            method.ClearField("options")
        described += [f"{file.package}\n{item}" for item in (*file.message_type, *file.enum_type, *file.service)]
    return "".join(sorted(described)).splitlines()


def main(our_folder, classpath):
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(classpath.split(":")[0]) as jar:
        scratch = Path(folder)
        jar.extractall(scratch, [name for name in jar.namelist() if name.startswith("apache/") and ".proto" in name])
        official = describe(scratch, "apache/rocketmq/v2/service.proto", scratch)
        ours = describe(our_folder, "service.proto", scratch)
    if ours != official:
        sys.exit("\n".join(difflib.unified_diff(official, ours, "official", "ours", lineterm="")))


main(*sys.argv[1:])
