// Colours source text. The highlighter gives a tree, so no text is ever read as markup.
import type { RootContent } from "hast";
import bash from "highlight.js/lib/languages/bash";
import cpp from "highlight.js/lib/languages/cpp";
import css from "highlight.js/lib/languages/css";
import go from "highlight.js/lib/languages/go";
import ini from "highlight.js/lib/languages/ini";
import java from "highlight.js/lib/languages/java";
import json from "highlight.js/lib/languages/json";
import makefile from "highlight.js/lib/languages/makefile";
import python from "highlight.js/lib/languages/python";
import ruby from "highlight.js/lib/languages/ruby";
import rust from "highlight.js/lib/languages/rust";
import sql from "highlight.js/lib/languages/sql";
import typescript from "highlight.js/lib/languages/typescript";
import yaml from "highlight.js/lib/languages/yaml";
import { createLowlight } from "lowlight";
import type { ReactNode } from "react";

/** A longer text stays plain, since some grammars are slow on it. */
const LONGEST = 50_000;

const highlighter = createLowlight({
  bash,
  cpp,
  css,
  go,
  ini,
  java,
  json,
  makefile,
  python,
  ruby,
  rust,
  sql,
  typescript,
  yaml,
});
highlighter.registerAlias({ typescript: ["js", "jsx", "mjs", "cjs"], cpp: ["c"] });

function draw(node: RootContent, index: number): ReactNode {
  if (node.type !== "element") return node.type === "text" ? node.value : null;
  return (
    <span key={index} className={(node.properties.className as string[]).join(" ")}>
      {node.children.map(draw)}
    </span>
  );
}

/** The language is that of a file with this name. */
export function highlight(text: string, name: string): ReactNode {
  const language = name.split(/[./]/).at(-1)?.toLowerCase() ?? "";
  if (!/^\w+$/.test(language) || language in {} || text.length > LONGEST || !highlighter.registered(language))
    return text;
  return highlighter.highlight(language, text).children.map(draw);
}
