// `cargo xtask browser` starts the guest, and sets PORT, SERIAL and FOLDER.
import { execFileSync } from "node:child_process";
import { defineConfig } from "@playwright/test";

export default defineConfig({
  testDir: "tests",
  outputDir: `${process.env.FOLDER}/results`,
  reporter: "list",
  // The tests of the console share one guest, and tell one story.
  workers: 1,
  maxFailures: 1,
  // These bounds only end a test that has failed.
  timeout: 600_000,
  expect: { timeout: Number(process.env.PATIENCE ?? 120) * 1000 },
  use: {
    actionTimeout: Number(process.env.PATIENCE ?? 120) * 1000,
    viewport: { width: 1400, height: 820 },
    locale: "en-GB",
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath: execFileSync("sh", ["-c", "command -v chromium-headless-shell"], {
        encoding: "utf8",
      }).trim(),
      args: ["--disable-gpu", "--disable-background-networking"],
    },
  },
});
