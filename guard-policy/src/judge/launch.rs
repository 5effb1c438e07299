//! Follows a launcher to the command that it runs.

use std::path::Path;

use bstr::{BString, ByteSlice};

use super::{Altered, Case, ExecContext, Findings, Judge, Site, container};
use crate::bytes::{DOWNLOADED, UNKNOWN, among, as_path, base_name};
use crate::checks::find::Expression;
use crate::pack::grammar::{Runs, Syntax};
use crate::{Command, Decision, Verdict, shell};

impl Judge<'_> {
    pub(super) fn follow(&self, case: &Case, found: &mut Findings) {
        let scene = &ExecContext { depth: case.scene.depth + 1, ..*case.scene };
        let launched = &ExecContext { launched: true, ..*scene };
        if case.program == "find" && scene.foresee {
            return self.follow_find(case, launched, found);
        }
        let Some(launcher) = case.arguments.launcher() else { return };
        let words: Vec<BString> = match case.arguments.launched {
            Some((first, at)) => {
                [first.into()].into_iter().chain(case.args[at..].iter().cloned()).collect()
            }
            None => Vec::new(),
        };
        match launcher.runs {
            Some(Runs::Wrapped) => {
                found.is_wrapper = !words.is_empty();
                if scene.foresee || scene.launched {
                    self.follow_wrapped(case, launcher, words, scene, found);
                }
            }
            Some(Runs::Tool) if case.program == "busybox" && !is_called_busybox(case) => {}
            Some(Runs::Tool) => self.follow_wrapped(case, launcher, words, launched, found),
            Some(Runs::Shell) => self.follow_shell(case, &words, scene, found),
            Some(Runs::Script) => self.follow_script(case, launcher, &words, launched, found),
            Some(Runs::NewContainer | Runs::RunningContainer) => {
                self.follow_into_container(case, launcher, words, launched, found);
            }
            Some(Runs::Remote) => {
                let caller = Altered { mounts: Some(Vec::new()), ..Altered::new(scene.caller) };
                let cwd = Path::new("/~");
                let scene = ExecContext {
                    caller: &caller,
                    cwd,
                    site: Site::Remote,
                    foresee: true,
                    ..*launched
                };
                let code = launcher.code.iter().find_map(|name| case.arguments.value(name));
                let text = if let Some(code) = code {
                    Some(code.into())
                } else if words.is_empty() {
                    scene.caller.input()
                } else {
                    Some(bstr::join(" ", words).into())
                };
                self.follow_text(&text.unwrap_or_default(), &[], &scene, found);
            }
            None => {}
        }
    }

    fn follow_command(&self, argv: Vec<BString>, scene: &ExecContext, found: &mut Findings) {
        if argv.is_empty() {
            return;
        }
        let command = Command::typed(argv, scene.cwd);
        let decision =
            if scene.launched { self.decide(&command, scene) } else { self.step(command, scene) };
        found.add_inner(decision);
    }

    pub(super) fn follow_text(
        &self,
        text: &[u8],
        args: &[BString],
        scene: &ExecContext,
        found: &mut Findings,
    ) {
        match shell::walk(self, text, args, scene) {
            Ok(decision) => found.add_inner(decision),
            Err(error) => {
                let why = format!("The text that it runs cannot be examined: {error}.");
                found.add(
                    Decision::by("limits.shell", Verdict::Ask, why)
                        .or_else("Run simpler commands, one at a time."),
                );
            }
        }
    }

    fn follow_wrapped(
        &self,
        case: &Case,
        launcher: &Syntax,
        mut words: Vec<BString>,
        scene: &ExecContext,
        found: &mut Findings,
    ) {
        let (arguments, mut caller) = (case.arguments, Altered::new(scene.caller));
        let is_assignment = |word: &&BString| {
            word.split_once_str("=").is_some_and(|(name, _)| !name.contains(&b'/')) || *word == "-"
        };
        let assignments = words.iter().take_while(is_assignment).count();
        for word in words.drain(..assignments) {
            caller
                .env
                .extend(word.split_once_str("=").map(|(name, it)| (name.into(), Some(it.into()))));
        }
        let cwd = scene.cwd.join(as_path(arguments.value("chdir").unwrap_or(b".")));
        let scene = &ExecContext { caller: &caller, cwd: &crate::bytes::normalize(&cwd), ..*scene };
        let code = launcher.code.iter().find_map(|name| arguments.value(name));
        if code.is_some() || case.program == "watch" {
            let text =
                bstr::join(" ", code.into_iter().chain(words.iter().map(|it| it.as_slice())));
            return self.follow_text(&text, &[], scene, found);
        }
        if case.program == "xargs" {
            words = with_input(case, words);
        }
        if let Some(first) = words.first_mut().filter(|_| launcher.runs == Some(Runs::Tool)) {
            *first = without_version(first).into();
        }
        self.follow_command(words, scene, found);
    }

    fn follow_shell(
        &self,
        case: &Case,
        words: &[BString],
        scene: &ExecContext,
        found: &mut Findings,
    ) {
        let (has_text, reads_stdin) =
            (case.arguments.has("c"), words.is_empty() || case.arguments.has("s"));
        found.is_wrapper = has_text || reads_stdin;
        match words.split_first() {
            _ if case.arguments.has("n") => {}
            Some((text, args)) if has_text && scene.foresee => {
                self.follow_text(text, args, scene, found)
            }
            _ if has_text => {}
            _ if reads_stdin && scene.foresee => {
                // The commands in the text do not read that text again.
                let caller =
                    Altered { input: Some(BString::default()), ..Altered::new(scene.caller) };
                let text = scene.caller.input().unwrap_or_default();
                if !text.starts_with(DOWNLOADED) {
                    self.follow_text(&text, &[], &ExecContext { caller: &caller, ..*scene }, found);
                }
            }
            Some((script, _)) if !reads_stdin => {
                let launched = &ExecContext { launched: true, ..*scene };
                let written = self.forecast.borrow().written(&scene.cwd.join(as_path(script)));
                match written {
                    Some(text) => self.follow_text(&text, words, launched, found),
                    None => self.follow_command(words.to_vec(), launched, found),
                }
            }
            _ => {}
        }
    }

    fn follow_script(
        &self,
        case: &Case,
        launcher: &Syntax,
        words: &[BString],
        scene: &ExecContext,
        found: &mut Findings,
    ) {
        let Some((script, args)) = words.split_first() else { return };
        if launcher.code.iter().any(|name| case.arguments.has(name)) {
            return;
        }
        let package = script.rsplit_once_str("node_modules/").and_then(|(_, inside)| {
            inside.split_str("/").find(|name| !name.starts_with(b"@") && *name != b".bin")
        });
        let own = base_name(script);
        let name = package.filter(|_| self.policy.catalog.tool(own).is_none()).unwrap_or(own);
        self.follow_command([&[name.into()], args].concat(), scene, found);
    }

    fn follow_into_container(
        &self,
        case: &Case,
        launcher: &Syntax,
        mut words: Vec<BString>,
        scene: &ExecContext,
        found: &mut Findings,
    ) {
        let is_new = launcher.runs == Some(Runs::NewContainer) && scene.site == Site::Here;
        let caller = Altered {
            mounts: Some(if is_new { container::mounts(case) } else { Vec::new() }),
            env: container::environment(case),
            ..Altered::new(scene.caller)
        };
        if let Some(entrypoint) = case.arguments.value("entrypoint").filter(|it| !it.is_empty()) {
            // Options after the image are the command's, and the reader has not stopped for them.
            let image = case.arguments.operands.get(launcher.subcommand.len());
            let rest = image.and_then(|image| case.args.get(image.index + 1..)).unwrap_or_default();
            words = [&[entrypoint.into()], rest].concat();
        }
        let site = if is_new { Site::NewContainer } else { Site::RunningContainer };
        let cwd = container::working_folder(case);
        let scene = &ExecContext { caller: &caller, cwd: &cwd, site, foresee: true, ..*scene };
        // An image such as hashicorp/terraform starts the tool that it is named after.
        if let Some(image) =
            case.arguments.operands.get(launcher.subcommand.len()).filter(|_| is_new)
        {
            let name = base_name(image.text).split_str(":").next().unwrap_or_default();
            let name = name.strip_suffix(b"-cli").filter(|it| among(it, "aws")).unwrap_or(name);
            self.follow_command(
                [&[name.into()], &case.args[image.index + 1..]].concat(),
                scene,
                found,
            );
        }
        self.follow_command(words, scene, found);
    }

    fn follow_find(&self, case: &Case, scene: &ExecContext, found: &mut Findings) {
        for command in Expression::parse(case.args).commands() {
            // What happens to the found files is for the rule about find to say.
            let argv = command.iter().map(|word| word.replace("{}", "/tmp/\0").into());
            self.follow_command(argv.collect(), scene, found);
        }
    }
}

fn is_called_busybox(case: &Case) -> bool {
    case.scene.launched
        || case.scene.typed.first().is_some_and(|it| base_name(it).starts_with(b"busybox"))
}

/// `prisma@5` and `@scope/tool@latest` name the programs `prisma` and `tool`.
fn without_version(package: &[u8]) -> &[u8] {
    let package = package.strip_prefix(b"npm:").unwrap_or(package);
    let name = base_name(package);
    name.find_byteset("@=").map_or(package, |at| &name[..at])
}

/// The command that xargs builds from its input.
fn with_input(case: &Case, words: Vec<BString>) -> Vec<BString> {
    let input = case.scene.caller.input().unwrap_or_else(|| vec![UNKNOWN].into());
    let placeholder = case.arguments.value("I").or(case.arguments.has("replace").then_some(b"{}"));
    let items: Vec<&[u8]> = match placeholder.is_some() || case.arguments.has("null") {
        true => input.lines().collect(),
        false => input.fields().collect(),
    };
    let Some(placeholder) = placeholder.filter(|it| !it.is_empty()) else {
        return words.into_iter().chain(items.into_iter().map(Into::into)).collect();
    };
    let fill = |word: BString| match word.contains_str(placeholder) {
        true => items.iter().map(|item| word.replace(placeholder, item).into()).collect(),
        false => vec![word],
    };
    words.into_iter().flat_map(fill).collect()
}
