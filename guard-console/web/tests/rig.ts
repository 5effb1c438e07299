import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { expect, type Page } from "@playwright/test";

export const { PORT, SERIAL = "", FOLDER } = process.env;

/** A root shell in the guest, with tests/guest/lib.sh, in the project. Text that fails, fails the test. */
export async function connectToGuest() {
  await expect.poll(() => existsSync(SERIAL), { timeout: 300_000 }).toBe(true);
  const socket = connect(SERIAL);
  const lines = createInterface({ input: socket });
  await once(lines, "line");
  return async (text: string) => {
    socket.write(`${Buffer.from(text).toString("base64")}\n`);
    const [status, output] = (await once(lines, "line"))[0].split(" ");
    const said = Buffer.from(output, "base64").toString().trim();
    expect(status, `${text}\n${said}`).toBe("0");
    return said;
  };
}

/** Keeps pictures in light, in dark and in a narrow window, in which nothing may stick out. */
export async function look(page: Page, name: string) {
  const wide = page.viewportSize() ?? { width: 0, height: 0 };
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${FOLDER}/${name}-${colorScheme}.png` });
  }
  await page.setViewportSize({ width: 400, height: 800 });
  await page.screenshot({ path: `${FOLDER}/${name}-narrow.png`, fullPage: true });
  expect(await page.locator("main").evaluate((main) => main.scrollWidth - main.clientWidth)).toBe(0);
  await page.setViewportSize(wide);
}

/** Collects the page's errors, among them what its content policy refuses. */
export function watchErrors(page: Page) {
  const errors: string[] = [];
  page.on("pageerror", (error) => errors.push(error.stack ?? error.message));
  page.on("console", (message) => {
    if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
      errors.push(message.text());
  });
  return errors;
}

export const button = (page: Pick<Page, "getByRole">, name: string | RegExp) =>
  page.getByRole("button", { name, exact: true });
export const rows = (page: Page, list: string | RegExp) =>
  page.getByRole("listbox", { name: list }).getByRole("option");
