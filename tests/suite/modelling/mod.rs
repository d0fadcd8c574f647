//! A star schema: the keys of facts and dimensions, and what spares its author some writing.

mod attachments;
mod audit;
mod dimensions;
mod less_to_write;
mod scopes;
mod secrets;
mod versions;
mod views;

const LEDGER: &str = "create table gl (id int primary key, period int, amount int);
    insert into gl values (1, 1, 10), (2, 1, 20), (3, 2, 30), (4, 2, 40)";
const CUSTOMERS: &str = "create table c (id int primary key, name varchar(20), city varchar(20));
    insert into c values (1, 'Mill', 'Ulm'), (2, 'Farm', 'Hof')";
