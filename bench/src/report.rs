//! Takes timings and prints them.

use std::time::{Duration, Instant};

pub const AALIS: &str = "aalis";

/// The first is a warm-up.
pub const ROUNDS: usize = 10;

struct Row {
    who: &'static str,
    workload: String,
    nanoseconds: f64,
}

#[derive(Default)]
pub struct Report(Vec<Row>);

impl Report {
    /// Times rounds of `count` steps.
    pub async fn time(
        &mut self,
        who: &'static str,
        workload: &str,
        count: u32,
        mut step: impl AsyncFnMut(),
    ) {
        let mut rounds = Vec::new();
        while rounds.len() < ROUNDS {
            let began = Instant::now();
            for _ in 0..count {
                step().await;
            }
            rounds.push(began.elapsed());
        }
        self.add(who, workload, count, rounds);
    }

    /// Records the median time of a step, leaving out the first round.
    pub fn add(
        &mut self,
        who: &'static str,
        workload: &str,
        count: u32,
        mut rounds: Vec<Duration>,
    ) {
        rounds.remove(0);
        rounds.sort();
        let nanoseconds = rounds[rounds.len() / 2].as_secs_f64() * 1e9 / f64::from(count);
        self.0.push(Row { who, workload: workload.into(), nanoseconds });
    }

    pub fn print_tsv(&self) {
        for Row { who, workload, nanoseconds } in &self.0 {
            println!("{who}\t{workload}\t{nanoseconds:.1}");
        }
    }

    pub fn print_table(&self) {
        println!(
            "{:14}{:>14}{:>14}  {:12}{:>8}",
            "workload", "aalis (ns)", "other (ns)", "other", "speed"
        );
        let (own, others): (Vec<_>, Vec<_>) = self.0.iter().partition(|row| row.who == AALIS);
        for row in own {
            print!("{:14}{:>14.1}", row.workload, row.nanoseconds);
            match others.iter().find(|other| other.workload == row.workload) {
                Some(Row { who, nanoseconds, .. }) => {
                    println!(
                        "{nanoseconds:>14.1}  {who:12}{:>7.2}x",
                        nanoseconds / row.nanoseconds
                    );
                }
                None => println!(),
            }
        }
    }
}
