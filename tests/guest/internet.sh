# Gives a guest other machines to connect to. Their addresses are routed to the guest itself, and no interface has them.
start_internet() {
  [[ ! -e /srv/web ]] || return 0
  ip route add local 203.0.113.0/24 dev lo; ip -6 route add local 2001:db8::/64 dev lo
  echo 1 >/proc/sys/net/ipv6/ip_nonlocal_bind
  rm -f /etc/resolv.conf /etc/hosts
  echo 'nameserver 203.0.113.53' >/etc/resolv.conf
  printf '127.0.0.1 localhost\n::1 localhost\n203.0.113.20 listed.test\n' >/etc/hosts
  mkdir /srv/web; echo hello >/srv/web/index.html
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /srv/web/key -out /srv/web/certificate \
    -subj /CN=good.test -addext subjectAltName=DNS:good.test,DNS:bad.test 2>/dev/null
  setsid python3 $TESTS/programs/internet.py /srv/web >/srv/web/log 2>&1 &
  eventually grep -q ready /srv/web/log
}

# internet: also sets the zone back, and forgets the visits.
internet() {
  start_internet; : >/run/test/visits
  cat >/run/test/zone <<ZONE
good.test 203.0.113.10 2001:db8::10
bad.test 203.0.113.66 2001:db8::66
api.good.test edge.cdn.test
edge.cdn.test 203.0.113.11
shared.bad.test 203.0.113.11
db.corp.test 203.0.113.30
pypi.org 203.0.113.40
many.good.test $(echo 203.0.113.{100..150})
ZONE
}

# visits: where the servers have been reached, each place once.
visits() { sort -u /run/test/visits | paste -sd,; }

# policy TEXT: writes a policy file, for `--policy $POLICY`.
POLICY=/run/test/policy.toml
policy() { printf '%s\n' "$@" >$POLICY; }

# Shell text for an agent. `tcp HOST PORT` and `udp HOST PORT` read a greeting, and fail if they cannot.
CLIENTS='tcp() { read -r <"/dev/tcp/$1/$2"; }; udp() { { echo >&3 && read -rN 1 <&3; } 3<>"/dev/udp/$1/$2"; };'
