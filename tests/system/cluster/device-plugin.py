"""usage: device-plugin.py DEVICE_ID...

The least that a kubelet takes for a device plugin. It offers those devices as nvidia.com/gpu, and gives a container
nothing for them. The messages are those of deviceplugin/v1beta1/api.proto in kubernetes/kubelet.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

DIRECTORY = "/var/lib/kubelet/device-plugins"
SOCKET = "test-gpus.sock"


def message(*fields):
    """Encodes a protobuf message whose fields are strings or messages, numbered from 1."""
    return b"".join(bytes([number << 3 | 2, len(value)]) + value for number, value in enumerate(fields, 1))


def list_and_watch(request, context):
    yield b"".join(message(message(device.encode(), b"Healthy")) for device in sys.argv[1:])
    # The kubelet takes the end of this stream for the end of the plugin.
    threading.Event().wait()


methods = {
    "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda request, context: message()),
    "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
    # The kubelet asks for one container at a time.
    "Allocate": grpc.unary_unary_rpc_method_handler(lambda request, context: message(message())),
}
server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
server.add_insecure_port(f"unix://{DIRECTORY}/{SOCKET}")
server.start()

kubelet = grpc.insecure_channel(f"unix://{DIRECTORY}/kubelet.sock")
register = kubelet.unary_unary("/v1beta1.Registration/Register")
register(message(b"v1beta1", SOCKET.encode(), b"nvidia.com/gpu"), wait_for_ready=True)
server.wait_for_termination()
