"""Asks the user's systemd for something over D-Bus, as an application does.

  bus.py scope COMMAND…    moves into a scope of its own, and then becomes COMMAND
  bus.py service COMMAND…  has COMMAND started as a service
  bus.py pieces COMMAND…   does the same with a write for each byte
  bus.py start UNIT        starts a unit
  bus.py chat              only mentions such things
"""
import os, sys, time

from jeepney import DBusAddress, new_method_call
from jeepney.io.blocking import open_dbus_connection

SYSTEMD = DBusAddress("/org/freedesktop/systemd1", "org.freedesktop.systemd1", "org.freedesktop.systemd1.Manager")
mode, *words = sys.argv[1:]
bus = open_dbus_connection()


def transient(kind, properties):
    body = (f"app-{os.getpid()}.{kind}", "fail", properties, [])
    return new_method_call(SYSTEMD, "StartTransientUnit", "ssa(sv)a(sa(sv))", body)


service = lambda: transient("service", [("ExecStart", ("a(sasb)", [(words[0], words, False)]))])
if mode == "scope":
    bus.send_and_get_reply(transient("scope", [("PIDs", ("au", [os.getpid()]))]))
    while "app-" not in open("/proc/self/cgroup").read():
        time.sleep(0.05)
    os.execvp(words[0], words)
elif mode == "service":
    bus.send_and_get_reply(service())
elif mode == "pieces":
    for byte in service().serialise(9):
        bus.sock.sendall(bytes([byte]))
    bus.receive()
elif mode == "start":
    bus.send_and_get_reply(new_method_call(SYSTEMD, "StartUnit", "ss", (words[0], "fail")))
else:
    for text in "StartUnit", "Restart", "dbus.service", "x" * 500_000:
        bus.send_and_get_reply(new_method_call(SYSTEMD, "GetUnit", "s", (text,)))
