//! A small OData service on loopback, written from the specifications. It compares text without regard to case.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};

use itertools::Itertools;
use serde_json::{Value, json};

const PAGE: usize = 3;
/// `reader:hunter2`
const LOGIN: &str = "Basic cmVhZGVyOmh1bnRlcjI=";

#[derive(Default)]
pub struct State {
    /// By plant and number: a name, a price in cents, and a day of January 1970.
    items: BTreeMap<(String, i64), (Option<String>, i64, i64)>,
    log: Vec<(String, i64)>,
    /// Delta tokens before this one have expired.
    oldest_token: usize,
    pub requests: Vec<String>,
    pub rows_sent: usize,
    /// So many requests are answered with 503.
    pub outages: usize,
    pub refuses_filters: bool,
    /// Where links lead, in place of the service itself.
    pub link_root: Option<String>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl State {
    pub fn put(&mut self, plant: &str, number: i64, name: Option<&str>, cents: i64) {
        self.items.insert((plant.into(), number), (name.map(Into::into), cents, number % 28));
        self.log.push((plant.into(), number));
    }

    pub fn delete(&mut self, plant: &str, number: i64) {
        self.items.remove(&(plant.into(), number));
        self.log.push((plant.into(), number));
    }

    pub fn expire_tokens(&mut self) {
        self.oldest_token = self.log.len();
    }

    /// As `plant|number|name|cents`.
    pub fn lines(&self) -> Vec<String> {
        let line = |((plant, number), (name, cents, _)): (&(String, i64), &(Option<String>, i64, i64))| {
            format!("{plant}|{number}|{}|{cents}", name.as_deref().unwrap_or("NULL"))
        };
        self.items.iter().map(line).sorted().collect()
    }

    fn entity(&self, key: &(String, i64), version: u8) -> Value {
        let id = format!("Items(Plant='{}',No={})", key.0.replace('\'', "''"), key.1);
        let Some((name, cents, day)) = self.items.get(key) else {
            return match version {
                2 => json!({"Plant": key.0, "No": key.1.to_string(), "ODQ_CHANGEMODE": "D"}),
                _ => json!({"@odata.context": "#Items/$deletedEntity", "id": id, "reason": "deleted"}),
            };
        };
        let (number, day) = match version {
            2 => (json!(key.1.to_string()), format!("/Date({})/", day * 86_400_000)),
            _ => (json!(key.1), format!("1970-01-{:02}", day + 1)),
        };
        json!({"Plant": key.0, "No": number, "Name": name, "Price": format!("{}.{:02}", cents / 100, cents % 100), "Day": day})
    }

    fn answer(&mut self, target: &str, headers: &str, version: u8) -> (u16, String) {
        let url = url::Url::parse(&format!("http://127.0.0.1{target}")).unwrap();
        let options: HashMap<String, String> = url.query_pairs().into_owned().collect();
        let number = |name: &str| options.get(name).map(|number| number.parse::<usize>().unwrap());
        let refusal = |status, text: &str| (status, json!({"error": {"message": {"value": text}}}).to_string());
        self.requests.push(percent_encoding::percent_decode_str(target).decode_utf8().unwrap().into());
        match number("$deltatoken") {
            _ if !headers.contains(LOGIN) || number("sap-client") != Some(100) => return refusal(401, "Who are you?"),
            _ if url.path() == "/erp/$metadata" => return (200, metadata(version)),
            _ if self.outages > 0 => {
                self.outages -= 1;
                return refusal(503, "Busy");
            }
            _ if self.refuses_filters && options.contains_key("$filter") => return refusal(400, "Not filterable"),
            Some(token) if token < self.oldest_token => return refusal(410, "Too late"),
            _ => {}
        }
        let keys = match number("$deltatoken") {
            Some(token) => self.log[token..].to_vec(),
            None => self.items.keys().cloned().collect(),
        };
        let is_wanted = |row: &Value| options.get("$filter").is_none_or(|filter| holds(&mut tokens(filter), row));
        let rows = keys.iter().map(|key| self.entity(key, version)).filter(is_wanted).collect_vec();
        let skipped = number("$skiptoken").unwrap_or(0);
        let mut page = rows.iter().skip(skipped).take(PAGE).cloned().collect_vec();
        let is_selected = |name: &str| options.get("$select").is_none_or(|select| select.split(',').contains(name));
        page.iter_mut().for_each(|row| row.as_object_mut().unwrap().retain(|name, _| is_selected(name)));
        self.rows_sent += page.len();
        let names = if version == 2 {
            ["results", "__next", "__delta"]
        } else {
            ["value", "@odata.nextLink", "@odata.deltaLink"]
        };
        let mut body = json!({names[0]: page});
        let root = self.link_root.clone().unwrap_or_default();
        if skipped + PAGE < rows.len() {
            let kept =
                url.query().unwrap().split('&').filter(|pair| pair.starts_with('$') && !pair.starts_with("$skip"));
            body[names[1]] =
                format!("{root}Items?{}", kept.chain([&*format!("$skiptoken={}", skipped + PAGE)]).join("&")).into();
        } else if headers.contains("odata.track-changes") {
            body[names[2]] = format!("{root}Items?$deltatoken={}", self.log.len()).into();
        }
        (200, if version == 2 { json!({"d": body}) } else { body }.to_string())
    }
}

fn metadata(version: u8) -> String {
    let (edmx, day) = if version == 2 { ("1.0", r#"DateTime" sap:display-format="Date"#) } else { ("4.0", "Date") };
    format!(
        r#"<edmx:Edmx Version="{edmx}" xmlns:edmx="urn:edmx" xmlns:sap="urn:sap"><edmx:DataServices>
        <Schema Namespace="erp.model" Alias="self" xmlns="urn:edm">
          <EntityType Name="Keyed"><Key><PropertyRef Name="Plant"/><PropertyRef Name="No"/></Key>
            <Property Name="Plant" Type="Edm.String" MaxLength="4"/><Property Name="No" Type="Edm.Int64"/></EntityType>
          <EntityType Name="Item" BaseType="self.Keyed"><Property Name="Name" Type="Edm.String"/>
            <Property Name="Price" Type="Edm.Decimal" Precision="11" Scale="2"/><Property Name="Day" Type="Edm.{day}"/>
            <NavigationProperty Name="Maker"/></EntityType>
          <EntityContainer Name="all"><EntitySet Name="Items" EntityType="erp.model.Item"/></EntityContainer>
        </Schema></edmx:DataServices></edmx:Edmx>"#
    )
}

/// Last first, so that the next can be popped.
fn tokens(filter: &str) -> Vec<&str> {
    let pattern = regex::Regex::new(r"[()]|(?:'[^']*')+|[^\s()]+").unwrap();
    pattern.find_iter(filter).map(|token| token.as_str()).collect_vec().into_iter().rev().collect()
}

/// `and` and `or` are not mixed without brackets in what downflow sends.
fn holds(tokens: &mut Vec<&str>, row: &Value) -> bool {
    let first = match tokens.pop().unwrap() {
        "(" => (holds(tokens, row), tokens.pop()).0,
        name => {
            let operator = tokens.pop().unwrap();
            let literal = tokens.pop().unwrap();
            let stored = row[name].as_str().map_or(row[name].to_string(), Into::into).to_lowercase();
            let order = match literal.trim_end_matches(['L', 'M']).parse::<f64>() {
                Ok(number) => stored.parse::<f64>().unwrap().total_cmp(&number),
                Err(_) => {
                    let inner = literal.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
                    stored.cmp(&inner.unwrap_or(literal).replace("''", "'").to_lowercase())
                }
            };
            let meanings = [("eq", order.is_eq()), ("ne", order.is_ne()), ("gt", order.is_gt()), ("lt", order.is_lt())];
            HashMap::from(meanings)[operator]
        }
    };
    match tokens.pop_if(|token| *token != ")") {
        Some("and") => holds(tokens, row) && first,
        Some(_) => holds(tokens, row) || first,
        None => first,
    }
}

impl Server {
    pub fn start(version: u8) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::<Mutex<State>>::default();
        let url = format!("odata+http://reader:hunter2@{}/erp?sap-client=100", listener.local_addr().unwrap());
        let shared = state.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .join("\n");
                let (status, body) = shared.lock().unwrap().answer(head.split(' ').nth(1).unwrap(), &head, version);
                let headers = format!("Content-Length: {}\r\nRetry-After: 0\r\nConnection: close", body.len());
                _ = write!(stream, "HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}");
            }
        });
        Server { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}
