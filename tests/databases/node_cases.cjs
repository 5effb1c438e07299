// node_cases.cjs postgres|mysql PORT: node-postgres and mysql2 are stopped on the person's data, and free on their own.
const assert = require("node:assert");
const installed = "/opt/guard-ebpf-databases/node_modules/";
const [kind, port] = process.argv.slice(2);
const login = { host: "127.0.0.1", port: Number(port), user: "app", password: "dummy-" + "login", database: "shop" };

// Each returns how to run a prepared statement, and how to end.
const drivers = {
  async postgres() {
    const client = new (require(installed + "pg").Client)(login);
    await client.connect();
    const numbered = (text) => text.replace("?", "$1");
    return [async (text, values) => (await client.query({ name: text, text: numbered(text), values })).rows, () => client.end()];
  },
  async mysql() {
    const client = await require(installed + "mysql2/promise").createConnection({ ...login, compress: true, allowPublicKeyRetrieval: true });
    return [async (text, values) => (await client.execute(text, values))[0], () => client.end()];
  },
};

async function main() {
  const [run, end] = await drivers[kind]();
  await run("create table of_node (id int)");
  for (const round of [1, 2]) {
    await run("insert into of_node values (?)", [round]);
    await assert.rejects(run("update users set name = ?", ["x"]), /guard-ebpf/);
    await assert.rejects(run("delete from users"), /guard-ebpf/);
    await run("update of_node set id = ?", [round]);
  }
  await run("drop table of_node");
  assert.deepEqual(await run("select name from users where id = ?", [1]), [{ name: "Ada" }]);
  await end();
}

main();
