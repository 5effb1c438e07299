"""Stands in for a local server on the Unix socket at argv[1], and adds each request to /tmp/case-requests-UID.

Its answers are those of a Docker with no containers. A second argument becomes its process's name.
"""
import ctypes, os, socket, sys

for name in sys.argv[2:]:
    ctypes.CDLL(None).prctl(15, name.encode())
server = socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1].replace("@", "\0"))
if "@" not in sys.argv[1]:
    os.chmod(sys.argv[1], 0o666)
server.listen()
# As many daemons do, it leaves the socket to a child.
if os.fork():
    os._exit(0)
os.closerange(0, 3)
while True:
    with server.accept()[0] as client:
        request = client.recv(65536)
        with open(f"/tmp/case-requests-{os.getuid()}", "ab") as requests:
            requests.write(request.split(b"\r")[0] + b"\n")
        body = b"" if request.startswith(b"HEAD") else b"[]"
        client.sendall(b"HTTP/1.1 200 OK\r\nApi-Version: 1.41\r\nConnection: close\r\nContent-Length: 2\r\n\r\n" + body)
