"""A small internet for one guest: DNS, the web, and ports that only take note of who came.

The zone is /run/test/zone, with lines of `NAME ADDRESS…` or `NAME ALIAS`, and is read for each query.
Each visit adds `PROTOCOL ADDRESS PORT` to /run/test/visits. Run it as root, with a folder to serve.
"""
import functools, http.server, ipaddress, socket, ssl, struct, sys, threading

RESOLVER, IMPOSTOR = "203.0.113.53", "203.0.113.54"


def note(protocol, address, port):
    with open("/run/test/visits", "a") as visits:
        print(protocol, address.removeprefix("::ffff:"), port, file=visits)


def encode(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def answer(query, lie=None, room=65535):
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1 : at + 1 + query[at]].decode())
        at += 1 + query[at]
    wanted, question = query[at + 2], query[12 : at + 5]
    zone = {name: values for name, *values in map(str.split, open("/run/test/zone"))}
    name, owner, records = ".".join(labels).lower(), b"\xc0\x0c", []
    values = [lie] if lie else zone.get(name, [])
    if values and values[0] in zone:
        records.append((owner, 5, encode(values[0])))
        owner, values = encode(values[0]), zone[values[0]]
    for address in map(ipaddress.ip_address, values):
        if wanted == {4: 1, 6: 28}[address.version]:
            records.append((owner, wanted, address.packed))
    body = b"".join(owner + struct.pack(">HHIH", kind, 1, 0, len(data)) + data for owner, kind, data in records)
    if len(question + body) + 12 > room:
        return query[:2] + struct.pack(">5H", 0x8380, 1, 0, 0, 0) + question
    return query[:2] + struct.pack(">5H", 0x8180 if values else 0x8183, 1, len(records), 0, 0) + question + body


def bound(kind, address, port):
    server = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind((address, port))
    if kind == socket.SOCK_STREAM:
        server.listen(512)
    return server


def start(turn, *arguments):
    def serve():
        while True:
            try:
                turn(*arguments)
            except OSError:
                pass

    threading.Thread(target=serve).start()


def dns_datagram(server, lie):
    query, client = server.recvfrom(2048)
    server.sendto(answer(query, lie, 512), client)


def dns_stream(server):
    with server.accept()[0] as client, client.makefile("rb") as queries:
        while length := queries.read(2):
            reply = answer(queries.read(int.from_bytes(length, "big")))
            client.sendall(len(reply).to_bytes(2, "big") + reply)


def take_stream(server):
    with server.accept()[0] as client:
        note("tcp", *client.getsockname()[:2])
        client.sendall(b"hello\n")


def take_datagram(server):
    client = server.recvfrom(2048)[1]
    note("udp", *server.getsockname()[:2])
    server.sendto(b"hello\n", client)


class Pages(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        note("tcp", *self.connection.getsockname()[:2])


class Web(http.server.HTTPServer):
    address_family = socket.AF_INET6

    def server_bind(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)

    def process_request(self, client, address):
        threading.Thread(target=super().process_request, args=(client, address)).start()


start(dns_datagram, bound(socket.SOCK_DGRAM, RESOLVER, 53), None)
start(dns_datagram, bound(socket.SOCK_DGRAM, IMPOSTOR, 53), "203.0.113.66")
start(dns_stream, bound(socket.SOCK_STREAM, RESOLVER, 53))
for port in 25, 22, 5432, 7000:
    start(take_stream, bound(socket.SOCK_STREAM, "::", port))
for address in "203.0.113.10", "203.0.113.66", "2001:db8::10", "2001:db8::66":
    start(take_datagram, bound(socket.SOCK_DGRAM, address, 7000))
pages = functools.partial(Pages, directory=sys.argv[1])
plain, secure = Web(("::", 80), pages), Web(("::", 443), pages)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1] + "/certificate", sys.argv[1] + "/key")
secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
start(plain.serve_forever)
start(secure.serve_forever)
print("ready", flush=True)
