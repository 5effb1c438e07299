use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn words(line: &str) -> Vec<BString> {
    shlex::split(line).unwrap().into_iter().map(BString::from).collect()
}

/// `§` stands for the secret.
const WITH_SECRETS: &[&str] = &[
    "git clone https://ann:§@example.com/a.git",
    "psql postgres://ann:§@db:5432/app?sslmode=require",
    "redis-cli -u redis://:§@cache",
    "git clone https://§:x-oauth-basic@example.com/a.git",
    "tool --password § --verbose",
    "tool --password=§ file",
    "tool --token § file",
    "tool --github-token=§",
    "tool --client-secret § --api-key §",
    "npm run deploy -- --authToken §",
    "java -Ddb.password=§ -jar app.jar",
    "curl -H 'Authorization: Bearer §' https://example.com",
    "curl -H 'authorization: Basic §' https://example.com",
    "curl -H 'Authorization: §' https://example.com",
    "curl --header='Proxy-Authorization: token §' https://example.com",
    "curl -H 'X-Api-Key: §' -H 'PRIVATE-TOKEN: §' https://example.com",
    "curl -H 'Cookie: §' https://example.com",
    "curl -u ann:§ https://example.com",
    "curl -fsSu ann:§ https://example.com",
    "curl --user ann:§ https://example.com",
    "curl 'https://example.com/?a=1&access_token=§&b=2'",
    r#"curl -d '{"user":"ann","password":"§"}' https://example.com"#,
    r#"curl -d '{"token": "§"}' https://example.com"#,
    "git -c 'http.extraHeader=Authorization: Basic §' fetch",
    "env PGPASSWORD=§ AWS_SECRET_ACCESS_KEY=§ STRIPE_KEY=§ psql",
    "docker run -e DB_PASS=§ -p 80:80 image",
    "docker login -u ann -p § example.com",
    "mysql -e 'select 1; select 2' -p§ app",
    "sshpass -p § ssh host",
    "redis-cli -a § ping",
    "aws configure set aws_secret_access_key §",
    "npm config set //example.com/:_authToken §",
    "gh secret set NAME --body §",
    "kubectl create secret generic db --from-literal=password=§",
    r#"psql -c "alter user ann password '§'""#,
    r#"mysql -e "create user ann identified by '§'""#,
];

#[test]
fn only_the_secret_goes_from_an_argv_or_a_script() {
    for line in WITH_SECRETS {
        let (given, wanted) = (line.replace('§', "hunter2Zq"), line.replace('§', MARK));
        assert_eq!(argv(&words(&given)), words(&wanted));
        assert_eq!(text(&given), wanted);
        let script = |line: &str| ["sh", "-c", &format!("cd x && {line}; ls")].map(BString::from);
        assert_eq!(argv(&script(&given)), script(&wanted));
    }
}

#[test]
fn secrets_go_however_a_wrapper_shell_quotes_them() {
    for line in WITH_SECRETS {
        let line = line.replace('§', "hunter2Zq");
        for wrapped in [
            format!("eval '{}'", line.replace('\'', r"'\''")),
            format!("eval '{}'", line.replace('\'', r#"'"'"'"#)),
            format!("eval \"{}\"", line.replace('"', "\\\"")),
        ] {
            assert!(!text(&wrapped).contains("hunter2"), "{}", text(&wrapped));
        }
    }
}

#[test]
fn awkward_secrets_go_whole() {
    for (given, wanted) in [
        ("x --password 'a b;c' y", "x --password § y"),
        ("x '--password=a b;c' y", "x --password=§ y"),
        ("env 'PASSWORD=a b' y", "env PASSWORD=§ y"),
        ("x https://ann:p@ss@example.com/a@b", "x https://ann:§@example.com/a@b"),
        ("x https://ann:p/s#s@example.com/a", "x https://ann:§@example.com/a"),
        ("x https://0123456789abcdef0123456789@example.com", "x https://§@example.com"),
        (r#"sh -c 'x --token "a \" b" y'"#, r#"sh -c 'x --token "§" y'"#),
        ("sh -c 'x --token \\\n  abc y'", "sh -c 'x --token \\\n  § y'"),
        (r#"x 'Authorization: Digest user="a", response="b"' y"#, "x 'Authorization: §' y"),
    ] {
        assert_eq!(argv(&words(given)), words(&wanted.replace('§', MARK)));
    }
}

#[test]
fn well_known_keys_go_wherever_they_stand() {
    let tail = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8";
    for prefix in ["ghp_", "github_pat_", "sk-ant-api03-", "xoxb-1-", "AKIA", "AIza", "eyJ", "npm_"]
    {
        assert_eq!(text(&format!("echo x={prefix}{tail}.")), format!("echo x={MARK}."));
    }
    let pem = |body| format!("-----BEGIN RSA PRIVATE KEY-----{body}-----END RSA PRIVATE KEY-----");
    assert_eq!(text(&pem("\nMIIE+/\nabc=\n")), pem(MARK));
}

#[test]
fn ordinary_commands_stay_whole() {
    for line in [
        "mkdir -p a/b",
        "docker run -p 80:80 -u 1000:1000 image",
        "docker login --password-stdin example.com",
        "psql --no-password app",
        "mysql -p app",
        "llm --max-tokens 100 --token-file t",
        "kubectl delete secret production",
        "git commit -m 'fix token: handle the password reset'",
        "git checkout sk-learn-model-evaluation-v2",
        "curl http://localhost:8080/@scope/name ssh://git@example.com:22/a",
        "cargo test token::tests",
        "rm -rf -- --token /home/ann/project",
        "sort --key 2 file",
        "env PWD=/tmp ls",
    ] {
        assert_eq!(argv(&words(line)), words(line));
    }
    for script in [
        "mysql app; mkdir -pv x",
        r#"curl -H "Authorization: Bearer $TOKEN" x"#,
        r#"x --token "$(cat t)""#,
    ] {
        assert_eq!(text(script), script);
    }
}

#[test]
fn a_secret_cannot_hide_the_rest_of_a_script() {
    for (given, wanted) in [
        ("ssh host 'TOKEN=x rm -rf /srv'", "ssh host 'TOKEN=§ rm -rf /srv'"),
        ("sh -c 'TOKEN=x;reboot'", "sh -c 'TOKEN=§;reboot'"),
    ] {
        assert_eq!(argv(&words(given)), words(&wanted.replace('§', MARK)));
    }
}

const PIECES: &[&str] = &[
    "--token",
    "password",
    "=",
    ":",
    " ",
    "'",
    "\"",
    "\\",
    "\n",
    "a",
    "é",
    "://",
    "@",
    "curl",
    "-u",
    "mysql",
    "-p",
    "Cookie",
    "Bearer",
    "-----BEGIN",
    " PRIVATE KEY-----",
    "$",
    "&",
    "set",
    ">",
    "\0",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 20_000, ..Default::default() })]
    #[test]
    fn any_input_keeps_its_arguments(given in prop::collection::vec(prop::collection::vec(prop::sample::select(PIECES), 0..9), 0..5)) {
        let given: Vec<String> = given.iter().map(|pieces| pieces.concat()).collect();
        prop_assert!(!text(&given.join(" ")).contains(char::REPLACEMENT_CHARACTER), "a character was split");
        let given: Vec<BString> = given.into_iter().map(BString::from).collect();
        let clean = argv(&given);
        prop_assert_eq!(clean.len(), given.len());
        prop_assert!(clean.iter().zip(&given).all(|(clean, given)| clean == given || clean.contains_str(MARK)));
    }
}
