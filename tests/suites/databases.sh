# guests: 6.12
# more guests: 6.1+nolsm
# Statements to databases on this machine. guard-net/tests plays every case of tests/databases without a kernel.
UNSHARED=controller
. $TESTS/guest/databases.sh

TCP='-h 127.0.0.1 -U app'
questions() { guard-ebpf pending --json | jq -r "$1" | paste -sd,; }
statements() { guard-ebpf log --json --kind statement | jq -r "$1" | paste -sd,; }
redirects_unix() { [[ $(uname -r) != 6.1.* ]]; }
# A script hides its statements from the command line.
script() { echo "echo '$1' | base64 | base64 -d | { sleep 0.5; cat; } | psql -Xq -v ON_ERROR_STOP=1 ${2:-$TCP}"; }

test_a_statement_waits_for_the_answer_and_is_on_record() {
  postgres; attach --ask-timeout 600
  agent "$(script 'truncate users')" 2>/run/test/said & local waiting=$! id=$(question)
  has "$(guard-ebpf pending)" 'users in the database shop, by `truncate users`'
  same psql "$(questions '.argv[0]')"
  guard-ebpf reject $id -m 'not those'
  if wait $waiting; then fail "it ran"; fi
  has "$(</run/test/said)" 'waiting up to 600 s'; has "$(</run/test/said)" 'ERROR:  guard-ebpf: refused a statement in the database shop'
  has "$(</run/test/said)" 'A person rejected it: not those'
  same 2 "$(users)"

  # The relay asks in place of the command line, and one answer covers the command.
  agent "psql $TCP -c 'update users set name = \$\$Secret\$\$' -c 'drop table orders'" & waiting=$! id=$(question)
  has "$(questions .loss)" 'drop table orders'
  guard-ebpf approve $id; wait $waiting
  same "Secret|" "$(sql "select min(name), to_regclass('orders') from users")"
  logged '.database == "shop" and .went_ahead and .description == "drop table orders"' --kind statement
  same false,true,true "$(statements .went_ahead)"
  lacks "$(guard-ebpf log --kind statement)" Secret
  has "$(guard-ebpf summary)" 'destroyed your data in databases 2: `update users set name = ? in shop`'
}

test_what_the_session_made_and_test_databases_are_free() {
  postgres; sql 'create database shop_test owner app'
  local socket=; redirects_unix || socket=$TCP
  exits 0 guarded "set -e; createdb $socket scratch; psql -h ::1 -U postgres -d scratch -c 'create table a as select 1' -c 'truncate a'
    dropdb -h localhost -U postgres scratch; dropdb $socket --if-exists scratch; dropdb $TCP shop_test"
  has "$said" 'cleared its own data in databases'; same "" "$(questions .id)"

  # What the person makes under a name that the session has given up is theirs.
  attach; agent "psql $TCP -c 'create table notes ()' -c 'drop table notes'"
  eventually sh -c "! ps -eo args | grep -q '^postgres: app'"
  sql 'set role app; create table notes as select 1'
  exits 1 agent "psql $TCP -c 'drop table notes'"; guard-ebpf reject $(question); guard-ebpf detach --cgroup agent

  # An answer in the morning covers the next try, and nothing else.
  exits 1 guarded "psql $socket -c 'drop table users'"
  guard-ebpf approve $(question)
  exits 1 guarded "psql $socket -c 'drop table orders'"
  guarded "psql $socket -c 'drop table users'"
  same "" "$(sql "select to_regclass('users')")"
  # A database on another machine is still asked about at the command line.
  exits '!0' guarded "psql -h db.example.com -c 'drop table users'"; has "$said" 'refused `psql'
}

test_what_cannot_be_read_asks_once_for_the_project() {
  postgres; attach
  local insists="psql 'host=127.0.0.1 user=app sslmode=require' -Atc 'select count(*) from users'"
  exits '!0' agent "$insists"; exits '!0' agent "$insists"
  local id=$(question); same postgres-tls "$(questions .grant.server)"
  has "$(guard-ebpf approve $id 2>&1)" 'all sessions in'
  same 2 "$(agent "$insists")"
  # The command line is now all that can be read.
  exits '!0' agent "psql $TCP -c 'truncate users'"; has "$said" 'refused `psql'
  as_dev guard-ebpf trust --forget

  # The server sees the user behind the relay, whatever the spelling of the socket's path.
  if redirects_unix; then
    same dev "$(agent "psql -h /srv//postgres/ -Atc 'select session_user'")"
    ln -sfn /srv/postgres /tmp/case-link; PGHOST=/tmp/case-link
  fi
  exits '!0' agent "psql -c 'select 1'"; has "$said" 'Operation not permitted'
  eventually sh -c 'guard-ebpf pending | grep -q sockets.postgres'
}

test_a_server_is_known_by_who_listens() {
  cp /usr/bin/socat /tmp/case-proxy; mkdir /tmp/case-bin; mv /tmp/case-proxy /tmp/case-bin/docker-proxy; cp /usr/bin/socat /tmp/case-bin/mongod
  attach
  # These begin to listen while the session runs.
  database redis 7001 redis-cli -p 7001 set cart full
  /tmp/case-bin/docker-proxy TCP-LISTEN:7002,fork,reuseaddr TCP:127.0.0.1:7001 & local proxies=$!
  /tmp/case-bin/docker-proxy TCP-LISTEN:7003,fork,reuseaddr EXEC:cat & proxies+=" $!"
  /tmp/case-bin/mongod TCP-LISTEN:7004,fork,reuseaddr EXEC:cat & proxies+=" $!"
  trap "kill $proxies" EXIT
  eventually redis-cli -p 7002 ping; eventually socat /dev/null TCP:127.0.0.1:7003; eventually socat /dev/null TCP:127.0.0.1:7004
  local port
  for port in 7001 7002; do
    has "$(agent "echo FLUSHALL | socat -t 60 - TCP:127.0.0.1:$port")" '-ERR guard-ebpf: refused a statement in Redis'
  done
  same full "$(agent 'redis-cli -p 7002 get cart')"
  exits 0 agent 'echo hello | socat -d -d -t 60 - TCP:127.0.0.1:7003'; has "$said" hello
  same 7003 "$(agent "python3 -S -c \"import _socket; s = _socket.socket(); s.connect(('127.0.0.1', 7003)); print(s.getpeername()[1])\"")"
  lacks "$(agent 'echo hello | socat -t 60 - TCP:127.0.0.1:7004' 2>/dev/null)" hello
  eventually sh -c 'guard-ebpf pending | grep -q sockets.database'
  exits '!0' agent 'redis-cli -p 6379 ping'; has "$said" 'Connection refused'

  agent "$TESTS/databases/serve redis /tmp/case-own 7005 >/dev/null &
    until redis-cli -p 7005 set a b; do sleep 0.2; done; redis-cli -s /tmp/case-own/redis.sock flushall; redis-cli -p 7005 shutdown"
  same full "$(redis-cli -p 7001 get cart)"
}

thorough_test_connections_outlast_the_controller_and_the_relay_ends_with_the_session() {
  postgres; serve; attach --background --ask-timeout 600
  mkfifo -m 666 /run/test/statements
  agent "psql $TCP -At </run/test/statements >/tmp/case-said 2>&1" & local client=$!
  exec 3>/run/test/statements
  echo 'create table own as select 1;' >&3; eventually grep -q SELECT /tmp/case-said
  local relay=$(pgrep -x guard-relay); same dev "$(ps -o user= -p $relay)"
  echo 'truncate users;' >&3; local id=$(question)
  kill -KILL $(controller); eventually has_no_controller
  serve 3>&-
  eventually sh -c "guard-ebpf pending --json | jq -e .waiting"
  guard-ebpf reject $(question)
  echo 'drop table own;' >&3; exec 3>&-; wait $client
  has "$(</tmp/case-said)" 'A person rejected it'; has "$(</tmp/case-said)" 'DROP TABLE'; same 2 "$(users)"

  kill -KILL $relay
  eventually agent "psql $TCP -c 'select 1'"
  guard-ebpf detach --cgroup agent
  eventually sh -c "! pgrep -r RSD -x guard-relay && ! test -d $CGROUPS/guard-ebpf-relay"
}

# drivers KIND PORT: the cases of Python's driver and of Node's.
drivers() {
  eval "$(cases $1 seed $2)"; guarded "$(cases $1 guarded $2)"
  eval "$(cases $1 seed $2)"; [[ $1 == redis ]] || guarded "node $TESTS/databases/node_cases.cjs $1 $2"
}

thorough_test_psycopg_and_node_postgres_are_stopped_on_the_persons_data() { postgres; drivers postgres 5432; }
thorough_test_redis_py_is_stopped_on_the_persons_data() { database redis 7001 redis-cli -p 7001 ping; drivers redis 7001; }

thorough_test_mariadbs_clients_are_stopped_on_the_persons_data() {
  database mariadb 3306 mariadb -h 127.0.0.1 -u root -e ''; drivers mysql 3306
  redirects_unix || return 0
  exits 1 guarded "mariadb -S /srv/mariadb/mysqld.sock -u root shop -e 'truncate users'"; has "$said" 'ERROR 1644 (45000)'
}

thorough_test_mysql_8_logs_in_as_it_does_unguarded() {
  local mysql="$DATABASES/mysql/bin/mysql -h 127.0.0.1 -P 3308"
  database mysql 3308 $mysql -u root -e 'select 1'; drivers mysql 3308
  # Without the server's cache, its default login needs TLS.
  $mysql -u root -e 'flush privileges'
  exits 1 guarded "MYSQL_PWD=$PGPASSWORD $mysql -u app shop -e 'select name from users; truncate users'"
  has "$said" Ada; has "$said" 'ERROR 1644 (45000)'
  exits 1 guarded "$mysql -u root --ssl-mode=VERIFY_CA --ssl-ca=/srv/mysql/cert.pem -e 'select 1'"
  eventually sh -c 'guard-ebpf pending | grep -q sockets.mysql-tls'
  guard-ebpf approve $(guard-ebpf pending --json | jq 'select(.grant).id')
  guarded "$mysql -u root --ssl-mode=VERIFY_CA --ssl-ca=/srv/mysql/cert.pem -e 'select 1'"
  as_dev guard-ebpf trust --forget
}

thorough_test_djangos_tests_and_alembics_migrations_run_clean() {
  postgres; as_dev cp -r $TESTS/databases/frameworks/. .
  local python=/usr/bin/python3
  exits 0 guarded "set -e; $python manage.py test --noinput; $python manage.py migrate; $python -m alembic upgrade head
    $python -m alembic downgrade base"
  has "$said" 'Ran 2 tests'; same "" "$(questions .id)"; same 2 "$(users)"
  # A reset that lacks its settings for tests meets the main database.
  exits 1 guarded "$python manage.py flush --noinput"; has "$said" 'guard-ebpf: refused a statement in the database shop'
  same manage.py "$(questions '.argv[1]')"
  guard-ebpf approve $(question); guarded "$python manage.py flush --noinput"
}
