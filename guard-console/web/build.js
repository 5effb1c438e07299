// node build.js FOLDER: bundles the page into FOLDER, with the licences of what went into it.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const folder = process.argv[2];
const { metafile } = await build({
  entryPoints: { console: "src/main.tsx" },
  outdir: folder,
  bundle: true,
  minify: true,
  metafile: true,
  jsx: "automatic",
  target: ["chrome123", "firefox120", "safari17.5"],
  legalComments: "none",
  logOverride: { "unsupported-directive": "silent" },
});

// The report has the script inline, where this would keep its end tag from counting.
if (readFileSync(`${folder}/console.js`, "utf8").includes("<!--")) throw new Error("the script holds <!--");

const used = Object.values(metafile.outputs).flatMap((output) => Object.keys(output.inputs));
const packages = new Set(used.flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []));
const notices = [...packages].sort().map((path) => {
  const { name, version, license } = JSON.parse(readFileSync(`${path}/package.json`, "utf8"));
  const file = readdirSync(path).find((entry) => /^licen[sc]e/i.test(entry));
  return `${name} ${version} (${license})\n\n${file ? readFileSync(`${path}/${file}`, "utf8").trim() : ""}\n`;
});
writeFileSync(`${folder}/console-licences.txt`, notices.join(`\n${"-".repeat(72)}\n\n`));
