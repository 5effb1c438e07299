// One person's day with the console, against the real controller in a guest. Each test goes on from the one before.
import { expect, type Page, test } from "@playwright/test";
import { button, connectToGuest, look, PORT, rows, watchErrors } from "./rig";

test.describe.configure({ mode: "serial" });

const MARKUP = "<img src=x onerror=alert(1)>";
// It is put together here, so that no file holds it.
const SECRET = ["q7Zk", "Rm4w".repeat(3), "Xp90Lt"].join("");
let guest: (text: string) => Promise<string>;
let page: Page;
let link: string;
let errors: string[];

const go = (screen: string) => page.getByRole("navigation").getByRole("link", { name: screen }).click();
const field = (label: string) => page.getByLabel(label, { exact: true });
const region = (name: string) => page.getByRole("region", { name, exact: true });
const phase = (name: string) => page.getByLabel(`Phase ${name}`, { exact: true });
const text = () => field("Text of the definition");

async function enter(label: string, value: string) {
  await field(label).fill(value);
  await field(label).blur();
}

const startConsole = () =>
  guest(`rm -f /run/test/link; as_dev guard-ebpf console --port $PORT --no-open >/run/test/link 2>/run/test/console.log &
    eventually test -s /run/test/link; cat /run/test/link`);

test.beforeAll(async ({ browser }) => {
  guest = await connectToGuest();
  link = await startConsole();
  page = await (await browser.newContext()).newPage();
  errors = watchErrors(page);
  // A headless browser shows no notification, so this one notes them.
  await page.addInitScript(`window.told = []; window.Notification = class {
    static permission = "granted"; constructor(title, { body }) { told.push(body); } }`);
});
test.afterEach(async () => {
  expect(errors).toEqual([]);
  await expect(page.locator("img")).toHaveCount(0);
});

test("a link opens the console once, and the empty screens say what to do", async ({ browser }) => {
  await page.goto(link);
  await expect(page.getByText("The guard is not running")).toBeVisible();
  await look(page, "empty");
  expect([page.url(), await page.context().cookies()]).toEqual([`http://127.0.0.1:${PORT}/#/now`, []]);
  for (const screen of ["Review", "Log", "Runs"]) {
    await go(screen);
    await expect(page.getByText("Start one in your project")).toBeVisible();
  }
  const second = await browser.newPage();
  await second.goto(link);
  await expect(second.getByText("This page has no valid link")).toBeVisible();
  await second.close();
});

test("a workflow is drawn, checked, tried and saved", async () => {
  await go("Phases");
  await expect(button(page, /^Blank/)).toBeVisible();
  await look(page, "start");
  await button(page, /^Blank/).click();
  await text().fill(`# Our way of working.\n${await text().inputValue()}`);
  await phase("work").click();
  await field("Name of the phase").fill("plan");
  await field("The work may end here").click();
  await field("Only these may change").click();
  await enter("Only these may change, one on each line", "plan.md");
  await button(page, "Add a phase").click();
  await enter("Name of the phase", "build");
  await enter("Instructions", `Build it. ${MARKUP}`);
  await enter("Denied commands", "git push");
  await field("The work may end here").click();
  await expect(phase("build")).toContainText("is unreachable");
  await expect(phase("plan")).toContainText("is a dead end");

  await phase("plan").getByTitle("Drag to another phase").dragTo(phase("build"), { force: true, steps: 5 });
  await enter("Event", "READY");
  await field("A person must approve").click();
  await expect(page.getByRole("list", { name: "Problems" })).toHaveText("The guard accepts this definition.");
  await expect(text()).toHaveValue(/^# Our way[^]*on\.READY = \{ to = "build", approval = true \}/);

  const drawn = await text().inputValue();
  await phase("build").click();
  await page.keyboard.press("Delete");
  await expect(text()).not.toHaveValue(/build/);
  await button(page, "Undo").click();
  await expect(text()).toHaveValue(drawn);
  await button(page, "Redo").click();
  await expect(phase("build")).toHaveCount(0);
  await button(page, "Undo").click();
  // The key deletes the phase that has the focus, even while another is chosen.
  await phase("plan").click();
  await phase("build").focus();
  await page.keyboard.press("Delete");
  await expect(text()).toHaveValue(/^(?![^]*build)[^]*plan/);
  await page.keyboard.press("Control+z");
  await expect(text()).toHaveValue(drawn);

  const before = await phase("build").evaluate((node) => node.style.transform);
  await phase("build").dragTo(region("Graph"), { targetPosition: { x: 110, y: 420 }, steps: 5 });
  await expect(phase("build")).not.toHaveAttribute("style", new RegExp(before.replace(/[()]/g, ".")));
  await button(page, "Arrange").click();

  await text().fill(`${drawn}oops`);
  await expect(page.getByText("The graph waits until the text can be read.")).toBeVisible();
  await text().fill(`${drawn}frozzen = []\n`);
  await expect(phase("build")).toContainText("frozzen");
  await text().fill(`${drawn}on."${MARKUP}" = "plan"\n`);
  await expect(button(page, MARKUP)).toBeVisible();

  await phase("plan").click();
  await button(page, "Path").click();
  await field("Path to try").fill("app.py");
  await button(page, "Try").click();
  await expect(region("Try in a phase")).toContainText("does not allow changes to app.py");
  await phase("build").click();
  await button(page, "Command").click();
  await field("Command to try").fill("git -C . push");
  await page.keyboard.press("Enter");
  await expect(region("Try in a phase")).toContainText("phase.command");

  await page.keyboard.press("Control+s");
  await expect(
    page.getByText("guard-ebpf run --phases /home/dev/project/phases.toml -- claude"),
  ).toBeVisible();
  await guest("echo '# From an editor.' >>phases.toml");
  await field("Files").fill("1,000");
  await page.keyboard.press("Control+s");
  await expect(page.getByRole("alert")).toContainText("Nothing is saved");
  await enter("Files", "20");
  await button(page, "Save").click();
  await expect(page.getByRole("alert")).toContainText("has changed since you opened it");
  await guest("grep -q 'From an editor' phases.toml; exits 1 grep files phases.toml");
  await button(page, "Open it as it is now").click();
  await expect(text()).toHaveValue(/From an editor/);
  await button(page, "Close").click();
});

test("a JSON file keeps its form and unknown fields, and gets forks and interrupts", async () => {
  await guest(
    String.raw`printf '{"definition": {"initial": "a", "meta": {"x": 1.0},\r\n  "states": {\r\n    "a": {"on": {"OK": "b", "GO": {"target": "b", "delay": 1}}},\r\n    "b": {"type": "final"}\r\n  }}}\r\n' | as_dev tee flow.json`,
  );
  await field("File to open").fill("flow.json");
  await page.keyboard.press("Enter");
  await button(page, "Add an interrupt").click();
  await phase("b").focus();
  await page.keyboard.press("Enter");
  await enter("Name of the phase", "end");
  await button(page, "GO").click();
  await field("Gets there").selectOption("fork");
  await button(page, "Add a branch").click();
  await button(page, "Save").click();
  await expect(button(page, "Saved")).toBeVisible();
  const saved = await guest("guard-ebpf phase graph flow.json >/dev/null 2>&1; cat flow.json; rm flow.json");
  expect(saved).toContain('"meta": {"x": 1.0},\r\n');
  expect(JSON.parse(saved).definition).toMatchObject({
    interrupts: { interrupt: { target: "a", trigger: { file_pattern: "db/**/*.sql" } } },
    states: {
      a: {
        on: {
          GO: {
            delay: 1,
            fork: { on_complete: "end", branches: { branch: { initial: "a", terminal: "end" } } },
          },
        },
      },
    },
  });
  await button(page, "Close").click();
  await button(page, /^bugfix/).click();
  await button(page, "PASS if…").click();
  await expect(field("tests_passed")).toBeChecked();
  await look(page, "editor");
  await button(page, "Add a choice").click();
  await button(page, "Try this choice earlier").click();
  await expect(text()).toHaveValue(
    /on\.PASS = \[\{ to = "review" \}, \{ to = "review", when = "tests_passed" \}\]/,
  );
  await button(page, "Whole definition").click();
  await button(page, "Add a condition").click();
  await button(page, "ACCEPT").click();
  await field("condition").click();
  await button(page, "Whole definition").click();
  await button(page, "Delete the condition").click();
  await expect(phase("review")).toContainText("condition");
  page.once("dialog", (dialog) => void dialog.accept());
  await button(page, "Close").click();
});

test("the drawn workflow holds a real session, whose questions are answered", async () => {
  await go("Now");
  await guest(`echo DB_PASSWORD=${SECRET} >.env; serve; attach --phases phases.toml --ask-timeout 600
    exits 1 agent 'echo x >>app.py'; agent 'echo "Greet the user." >plan.md'
    agent 'guard-ebpf phase send READY' >/dev/null 2>&1 &`);
  const session = page.getByRole("article", { name: "Session" });
  const question = (about: string) =>
    page.getByRole("article", { name: "Question" }).filter({ hasText: about });
  await expect(session).toContainText("phase plan");
  await button(question("phase send READY"), "Approve once").click();
  await expect(session).toContainText(`Build it. ${MARKUP}`);

  await guest(`exits 126 agent 'git push; exit'
    agent 'printf "def greet(name):\\n    return 1  # ${MARKUP}\\n" >greeting.py; rm src/f1.txt; . ./.env; echo PORT=1 >>.env
      git add greeting.py; git commit -qm "Add a greeting"; sed -i s/readme/Greeter/ README.md; : >"${MARKUP}"'
    agent 'make pristine' >/run/test/told 2>&1 &`);
  await expect(question("git reset -q --hard")).toContainText("make pristine");
  await expect(question("git reset -q --hard")).toContainText("app.py");
  await expect(page).toHaveTitle(/^\(1\) /);
  expect(await page.evaluate("told")).toContain("git reset -q --hard");
  await expect(region("Decisions")).toContainText("git push");
  await look(page, "now");
  await field("Message for the agent").fill("Keep my edit.");
  await page.keyboard.press("Enter");
  await guest(
    "eventually grep -q 'A person rejected it: Keep my edit.' /run/test/told; grep -q unsaved app.py",
  );
  await expect(page).toHaveTitle("guard-ebpf");

  for (const [name, file] of [
    ["For the session", "drafts/f1.txt"],
    ["Always", "drafts/f2.txt"],
  ]) {
    await guest(`agent 'rm ${file}' >/dev/null 2>&1 &`);
    await button(question(`rm ${file}`), name).click();
    await guest(`eventually test ! -e ${file}`);
  }
  await guest(
    "grep -q f2.txt ~dev/.config/guard-ebpf/trust.json; exits 1 grep f1.txt ~dev/.config/guard-ebpf/trust.json",
  );

  // An approval opens a place for more than one attempt, so none is offered for once.
  await guest("exits 1 agent 'echo more >>~/Documents/thesis.txt'");
  await expect(button(question("thesis.txt"), "For the session")).toBeVisible();
  await expect(button(question("thesis.txt"), "Approve once")).toHaveCount(0);
  await button(question("thesis.txt"), "Reject").click();

  await button(session, "Freeze").click();
  await guest("eventually grep -q 'frozen 1' $CGROUPS/agent/cgroup.events");
  await button(session, "Thaw").click();
  await field("Path to grant").fill("~/Documents");
  await button(session, "Grant").click();
  await expect(session).toContainText("It may now change ~/Documents");
  await guest("agent 'echo more >>~/Documents/thesis.txt'");
});

test("sessions, other users and other sites get nothing", async () => {
  const token = await page.evaluate(() => localStorage.getItem("guard-ebpf-token"));
  await guest(String.raw`ask="curl -s -o /dev/null -w %{http_code} -d null http://127.0.0.1:$PORT/api/sessions"; token="Authorization: Bearer ${token}"
    same 200 $(as_dev $ask -H "$token"); same 401 $(as_dev $ask)
    same 403 $(as_dev $ask -H "$token" -H "Host: rebound.example:$PORT")
    same 403 $(as_dev $ask -H "$token" -H "Origin: http://127.0.0.1:3000")
    same 000 $(setpriv --reuid 4343 $ask -H "$token")
    for host in 127.0.0.1 0.0.0.0 ::ffff:127.0.0.1; do exits 1 agent ": </dev/tcp/$host/$PORT"; has "$said" 'not permitted'; done
    logged '.rule == "network.console"'
    # In audit mode the kernel refuses nothing, so there the server's own check counts.
    CGROUP=agent2; attach --mode audit
    agent ": </dev/tcp/127.0.0.1/$PORT"; same 000 $(agent "$ask -H '$token'")
    kill -INT $attached; wait $attached`);
  const policy = (await page.request.get(link)).headers()["content-security-policy"];
  expect(policy).toMatch(/default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
});

test("a run shows each phase's time, commands, refusals and diffs", async () => {
  await go("Runs");
  await expect(page.locator(".phase.current b")).toHaveText("build");
  await expect(region("Transitions")).toContainText("READY by dev");
  await expect(rows(page, "Commands").getByText(/^git commit -qm/)).toHaveCount(1);
  await look(page, "runs");
  await phase("plan").click();
  await button(page, "Refusals").click();
  await expect(rows(page, "Refusals")).toHaveText([/write app\.py/]);
  await button(page, "Diffs").click();
  await expect(region("In this phase").getByRole("table")).toHaveText([/Greet the user/]);
});

test("the log is searched by the server, and follows the session", async () => {
  await go("Now");
  await page.getByRole("article", { name: "Session" }).getByRole("link", { name: "Log" }).click();
  await expect(rows(page, "Refusals").filter({ hasText: "git push" })).toHaveCount(1);
  await look(page, "log");
  await page.getByRole("searchbox").fill("RESET hard");
  await expect(rows(page, "Process tree").locator("code")).toContainText([
    /make pristine/,
    /git reset -q --hard/,
  ]);
  await expect(rows(page, "Process tree").filter({ hasText: "git commit" })).toHaveCount(0);
  await page.getByRole("searchbox").fill("just-now");
  await guest("agent '/bin/echo just-now; exit'");
  await expect(rows(page, "Process tree").last()).toContainText("exit 0");
});

test("changes are reviewed, undone by file and by step, and the undo is taken back", async () => {
  await guest("guard-ebpf detach --cgroup agent");
  await go("Review");
  const changes = rows(page, /^Changes/);
  await changes.filter({ hasText: ".env" }).click();
  await expect(region("Diff")).toContainText("DB_PASSWORD=[redacted]");
  await changes.filter({ hasText: "README.md" }).click();
  await expect(region("Diff")).toContainText("sed -i s/readme/Greeter/ README.md");
  await page.keyboard.press("Space");
  await changes.filter({ hasText: "greeting.py" }).click();
  await expect(region("Diff").locator(".hljs-keyword").first()).toHaveText("def");
  await expect(region("Commits and branches")).toContainText("Add a greeting");
  await expect(region("Secrets used")).toContainText(".env");
  expect(await page.content()).not.toContain(SECRET);
  await field("Undo src/").click();
  await look(page, "review");

  await button(page, "Undo 2 files…").click();
  await expect(page.getByRole("dialog")).toContainText(/restore +src\/f1.txt[^]*revert +README.md/);
  await look(page, "undo");
  await button(page, "Go ahead").click();
  await expect(page.getByText("Put back 2 paths.")).toBeVisible();
  await guest("test -e src/f1.txt; same readme $(<README.md); test -e greeting.py");
  await go("Log");
  await go("Review");
  await button(page, "Take the undo back").click();
  await button(page, "Go ahead").click();
  await guest("eventually test ! -e src/f1.txt; eventually grep -q Greeter README.md");

  await expect(changes.filter({ hasText: "README.md" })).toHaveCount(1);
  await button(page, "Steps").click();
  await page.getByRole("listbox", { name: "Changes" }).press("End");
  for (const file of ["f1", "f2"]) await page.getByLabel(`Undo rm drafts/${file}.txt`).click();
  await button(page, "Undo 2 steps…").click();
  await button(page, "Go ahead").click();
  await guest("eventually test -e drafts/f1.txt -a -e drafts/f2.txt; test ! -e src/f1.txt");
  await expect(page.getByRole("dialog")).toHaveCount(0);
});

test("a false alarm becomes the narrowest exception", async () => {
  await go("Rules");
  await page.getByRole("searchbox").fill("force push");
  await region("Packs").getByText("git.push-force").click();
  await expect(region("Packs")).not.toContainText("git.reset-hard");
  await field("Command").fill("terraform destroy -target=module.demo");
  await page.keyboard.press("Enter");
  await expect(region("Try a command")).toContainText("infrastructure.");
  await look(page, "rules");
  await button(page, "This is a false alarm…").click();
  await expect(page.locator(".diff .added").last()).toContainText(
    '= ["terraform destroy -target=module.demo"]',
  );
  await look(page, "exception");
  await guest("test ! -e .guard-ebpf.toml");
  await button(page, "Save").click();
  await expect(region("Try a command")).toContainText("Nothing objects to it.");
  await guest(
    "as_dev guard-ebpf check terraform destroy -target=module.demo; exits 3 as_dev guard-ebpf check terraform destroy",
  );

  // What an agent has added to the file must not get trusted along with the next exception.
  await guest(`echo '"git" = ["git *"]' >>.guard-ebpf.toml`);
  await button(page, "Try").click();
  await button(page, "This is a false alarm…").click();
  await expect(page.getByRole("dialog")).toContainText("has changes that nobody has reviewed");
  await page.keyboard.press("Escape");
});

test("the port is free once the console has ended, and a draft outlives that", async () => {
  await go("Phases");
  await button(page, /^Blank/).click();
  await text().fill("# Not saved yet.");
  await guest(`attach; pkill -f 'guard-ebpf [c]onsole'
    is_free() { [[ $(agent ": </dev/tcp/127.0.0.1/$PORT" 2>&1) == *'Connection refused'* ]]; }; eventually is_free
    exits 1 grep 'panicked at' /run/test/*.log`);
  await expect(page.getByRole("alert").first()).toContainText("run guard-ebpf console again");

  const again = await startConsole();
  await expect(page.getByRole("alert").first()).toContainText("has started anew");
  await page.evaluate((link) => location.assign(link), again);
  await expect(page.getByRole("article", { name: "Session" })).toBeVisible();
  await go("Phases");
  await expect(page.getByRole("alert")).toHaveCount(0);
  await expect(text()).toHaveValue("# Not saved yet.");
});
