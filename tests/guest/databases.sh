# Real database servers for a guest. They run outside every session, and hold the person's data.
DATABASES=/opt/guard-ebpf-databases
# The clients' own programs, since Debian's wrapper for them is slow under emulation.
export PATH=$DATABASES/usr/lib/postgresql/15/bin:$PATH PGHOST=/srv/postgres PGDATABASE=shop PYTHONDONTWRITEBYTECODE=1
export PGPASSWORD=dummy-$(echo login)

# database SERVER PORT PROBE…: starts the server unless it is running, and waits until the probe reaches it.
database() {
  [[ -d /srv/$1 ]] || { setsid $TESTS/databases/serve $1 /srv/$1 $2 >/srv/$1.log 2>&1 & disown; }
  eventually "${@:3}"
}

# cases KIND MODE PORT [PATTERN]: shell text that runs the cases in tests/databases.
cases() { echo "/usr/bin/python3 $TESTS/databases/$1_cases.py $2 $3 '${4:-}'"; }

# sql TEXT: runs it as the person.
sql() { psql -XAtq -U postgres -v ON_ERROR_STOP=1 -c "$1"; }

# postgres: a server whose database `shop` has two users. That is far quicker than the cases' own data.
postgres() {
  database postgres 5432 pg_isready -d postgres
  psql -Xq -U postgres -d postgres -c "create role app login createdb createrole password '$PGPASSWORD'; create role dev login superuser" \
    -c 'create database shop owner app' 2>/dev/null || true
  sql "set client_min_messages = error; drop schema public cascade; set role app; create schema public;
    create table users (id int, name text); insert into users values (1, 'Ada'), (2, 'Alan'); create table orders as select 1 as id"
}
users() { sql 'select count(*) from users'; }
