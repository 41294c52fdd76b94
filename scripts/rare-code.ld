/* Moves the code that plain judging never runs to a section of its own.
 *
 * The kernel maps at least 64 KiB around each function that runs. If used and unused functions are mixed, a daemon soon has
 * most of its executable in memory. This script only changes the order of the functions, so a missing or outdated pattern
 * costs nothing but memory. `scripts/bench speed` measures that.
 *
 * In a mangled name, each identifier follows its length. The first pattern that matches a function decides its place.
 */
SECTIONS {
  /* These parts of the modules below run in every daemon, mostly at its start. */
  .text.common : {
    *(.text.*4axum7routing* .text.*4axum5boxed* .text.*6router* .text.*3ptr13drop_in_place* .text.*7raw_vec* .text.*12DisplayValue*)
    *(.text.*9callbacks* .text.*8warnings* .text.*14regex_automata*)
  }
  .text.rare : {
    /* A fleet, TLS, and the HTTP client. */
    *(.text.*10async_nats* .text.*5fleet* .text.*_4time[0-9]*7parsing*)
    *(.text.*rustls* .text.*6webpki* .text.*4ring* .text.ring_* .text.*10hyper_util6client* .text.*3url* .text.*4idna*)
    /* The console, other services' protocols, and the OpenAPI document. */
    *(.text.*7console* .text.*7similar* .text.*8synoptic* .text.*9protocols* .text.*6utoipa*)
    /* Importing, and text in other encodings. */
    *(.text.*6import* .text.*3zip* .text.*3tar* .text.*11encoding_rs* .text.*9js_semver*)
    /* Reviews, results, rejudging and upkeep. */
    *(.text.*6ledger* .text.*7reviews* .text.*7results* .text.*7changes* .text.*8standing* .text.*7rejudge* .text.*10job_runner*)
    *(.text.*6upkeep* .text.*5erase* .text.*5store5check* .text.*5store7collect* .text.*6doctor* .text.*6tokens*)
    *(.text.*6scores* .text.*11score_items* .text.*7budgets* .text.*6search* .text.*2v14jobs* .text.*2v14feed* .text.*8contents*)
    *(.text.*13communication* .text.*15serde_html_form* .text.*ContentDeserializer* .text.*ContentRefDeserializer*)
    /* Reading records back from the database. */
    *(.text.*6tables6record* .text.*7StrRead*)
    /* Debug output and backtraces. */
    *(.text.*3fmt5Debug* .text.*5gimli* .text.*9addr2line* .text.*14rustc_demangle*)
    /* SQLite's full-text search and spatial indexes. */
    *(.text.*[fF]ts[35]* .text.*[rR]tree*)
  }
  /* Only launchers run this code. */
  .text.launcher : {
    *(.text.*4exec8launcher[!s]* .text.*4exec10supervisor* .text.*8watchdog* .text.*3sys6launch* .text.*10cgroups_rs*)
  }
} INSERT AFTER .text;
