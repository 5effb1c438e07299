// One script serves the console and the report, which brings its data along.
import { createRoot } from "react-dom/client";
import { signIn } from "./api";
import { App } from "./App";
import { Report, type ReportData } from "./Report";
import "./styles/index.css";

const root = createRoot(document.getElementById("root") ?? document.body);
const report = document.getElementById("report")?.textContent;
if (report) {
  root.render(<Report data={JSON.parse(report) as ReportData} />);
} else {
  void signIn().finally(() => root.render(<App />));
  // A new link that is pasted into this tab changes only the part after #.
  addEventListener("hashchange", () => void signIn());
}
