# Nearest-neighbour matching by MatchIt on a table of simulated people.
# A caliper on log TIV is a percentage of the smaller value.
suppressPackageStartupMessages(library(MatchIt))
people <- read.csv(commandArgs(trailingOnly = TRUE)[1])
people$male <- people$sex == "M"
people$log_tiv <- log(people$tiv)
# The default distance, a propensity score, finds the most pairs here.
run <- function() {
  suppressWarnings(matchit(
    male ~ age + log_tiv,
    data = people, exact = ~site,
    caliper = c(age = 1, log_tiv = log(1.03)), std.caliper = FALSE
  ))
}
result <- run()
seconds <- system.time(run())[["elapsed"]]
means <- with(people[result$weights > 0, ], tapply(tiv, male, mean))
spread <- sqrt(mean(tapply(people$tiv, people$male, var)))
cat(seconds, sum(result$weights > 0) / 2, diff(means) / spread, "\n")
