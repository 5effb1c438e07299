# What the relay costs: cargo xtask guest --release --on 6.12+icount --script tests/databases/bench.sh
set -e
. $TESTS/guest/databases.sh
build_template; clear_up; reset_home; postgres
# The relay declines TLS, so the others do without it too.
export PGSSLMODE=disable
pgbench -q -i -U postgres 2>/dev/null
printf '%s\n' '[databases]' 'shop = host=127.0.0.1 user=postgres' '[pgbouncer]' 'listen_addr = 127.0.0.1' 'auth_type = any' 'unix_socket_dir =' >/tmp/pgbouncer.ini
$DATABASES/usr/sbin/pgbouncer -q -u nobody /tmp/pgbouncer.ini &
eventually pg_isready -h 127.0.0.1 -p 6432
serve; attach --background; sleep 20
# A switch between cgroups has a cost. So each part has one of its own, as under systemd, and not only those of the guard.
mkdir $CGROUPS/{postgres,pgbouncer,shell}
for name in postgres pgbouncer; do for pid in $(pgrep -x $name); do echo $pid >$CGROUPS/$name/cgroup.procs; done; done
echo $$ >$CGROUPS/shell/cgroup.procs

latency() { echo "pgbench -S -n -t 3000 -M $1 -h 127.0.0.1 -p $2 -U postgres | sed -n 's/^tps = \([0-9.]*\).*/\1/p'"; }
for mode in simple prepared; do
  eval "$(latency $mode 5432)" >/dev/null
  echo $(eval "$(latency $mode 5432)"; agent "$(latency $mode 5432)"; eval "$(latency $mode 6432)") |
    awk -v mode=$mode '{ printf "%s: %.0f µs unguarded, %.3f times through the relay, %.3f times through PgBouncer\n", mode, 1e6 / $1, $1 / $2, $1 / $3 }'
done

memory() { awk '/^RssAnon/ { print $2 }' /proc/$(pgrep -x guard-relay)/status; }
sql 'create table sink (text text)'
head -c 999999 /dev/zero | tr '\0' x >/tmp/row; echo >>/tmp/row
for megabytes in 10 1000; do
  agent "cat \$(yes /tmp/row | head -n $megabytes) | psql -q -h 127.0.0.1 -U postgres -c 'copy sink from stdin where false'" & copying=$! most=0
  while kill -0 $copying 2>/dev/null; do now=$(memory); ((now < most)) || most=$now; sleep 0.05; done
  wait $copying
  echo "COPY of $megabytes MB: the relay has $most kB of anonymous memory at most"
done
