// The pages come from guard-user/examples/reports.rs.
import { expect, type Page, test } from "@playwright/test";
import { button, FOLDER, look, rows, watchErrors } from "./rig";

let problems: string[];
test.beforeEach(({ page }) => {
  problems = watchErrors(page);
  page.on(
    "request",
    (request) => request.isNavigationRequest() || problems.push(`it loads ${request.url()}`),
  );
});
test.afterEach(() => expect(problems).toEqual([]));

const open = (page: Page, name: string) => page.goto(`file://${FOLDER}/${name}.html`);
const figures = (page: Page) => page.getByRole("list", { name: "Summary" }).locator("b");

test("a small session can be explored", async ({ page }) => {
  await open(page, "small");
  const [tree, details] = [rows(page, "Process tree"), page.getByRole("region", { name: "Details" })];
  await expect(figures(page)).toHaveText(["94", "72", "17", "3", "1", "0"]);
  await expect(details).toContainText("git stash, which keeps them");
  await look(page, "report");

  await expect(tree.filter({ hasText: "cc -O2" })).toHaveCount(0);
  await tree.filter({ hasText: "+60" }).locator(".fold").click();
  await expect(tree.filter({ hasText: "cc -O2" }).first()).toBeVisible();
  await page.keyboard.press("ArrowLeft");
  await expect(tree.filter({ hasText: "cc -O2" })).toHaveCount(0);
  await button(page, "Collapse all").click();
  await expect(tree).toHaveCount(1);
  await rows(page, "Refusals").filter({ hasText: ".bashrc" }).click();
  await expect(tree.and(page.locator("[aria-selected=true]"))).toContainText("/home/dev/.bashrc");

  await button(page, "Changed files").click();
  await rows(page, "Changed files").filter({ hasText: "src/old_cart1.c" }).click();
  await expect(details.getByRole("button")).toHaveText([
    "rm src/old_cart1.c",
    "bash -c ./scripts/tidy.sh",
    "agent",
  ]);

  await button(page, "Process tree").click();
  await page.getByRole("searchbox").fill("RESET origin");
  await expect(tree.locator("code")).toHaveText([
    "agent",
    "bash -c ./scripts/tidy.sh",
    "git reset --hard origin/main",
  ]);
  await page.getByRole("searchbox").fill("");
  await expect(figures(page).first()).toHaveText("94");
  await page.locator(".bars .refused").last().click();
  await expect(rows(page, "Refusals").locator("code")).toHaveText(["docker volume prune -af"]);
  await button(page, "Show the whole time").click();
  await expect(figures(page).first()).toHaveText("94");
});

test("over a hundred thousand events can be explored", async ({ page }) => {
  await open(page, "large");
  await expect(figures(page).first()).toHaveText("101,503");
  await button(page, "Expand all").click();
  await page.getByRole("listbox", { name: "Process tree" }).press("End");
  await expect(rows(page, "Process tree").last()).toContainText("docker volume prune");
  await button(page, "Events").click();
  await page.getByRole("listbox", { name: "Events" }).press("End");
  await expect(rows(page, "Events").last()).toContainText("exit 0");
  expect(await page.locator("body *").count()).toBeLessThan(2000);
  await page.getByRole("searchbox").fill("unit828_77.c");
  await expect(rows(page, "Events")).toHaveCount(1);
});

test("phases are drawn with their times and refusals", async ({ page }) => {
  await open(page, "phases");
  await button(page, "Phases").click();
  await expect(page.locator(".phase b")).toHaveText(["plan", "implement", "test", "review", "done"]);
  await expect(page.locator(".phase.current")).toHaveText("plan2 min 0 s, 2 refusals");
  await expect(page.locator(".arrow-label.taken")).toHaveText(["READY", "REPLAN"]);
  await button(page, "Refusals").click();
  await expect(rows(page, "Refusals").locator("code")).toHaveText(["make '<b>test'", "make '<b>test'"]);
});

test("hostile text stays text", async ({ page }) => {
  await open(page, "hostile");
  for (const view of ["Process tree", "Events", "Changed files"]) {
    await button(page, view).click();
    await expect(rows(page, view).last()).toContainText("<img src=x onerror=");
  }
  await expect(page.getByRole("region", { name: "Details" })).toContainText(
    String.raw`\x1b[2J\n\xff\xe2\x80\xae`,
  );
  await expect(page.locator("img")).toHaveCount(0);
  await expect(page).toHaveTitle("guard-ebpf report");
});
