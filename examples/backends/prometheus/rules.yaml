# Recording rules for otel_cache's counters. docs/prometheus.md explains how to use them.
#
# rate() and increase() skip the value that a series is born with: a worker's first calls, or all of
# a short script's. These rules take a snapshot of every counter instead, and record how much it grew
# since the snapshot before. Growth that arrives late, or while Prometheus restarts, is part of the
# next step, so sum_over_time(RULE[1h]) is the total for an hour.
#
# The rules of a group run in order. The range [1s] reads only what this same evaluation wrote, where
# a plain selector would repeat the last step from before a restart.

groups:
  - name: otel_cache
    interval: 30s
    rules:
      # The second part serves processes on otel_cache 0.1, which have no token counters.
      - record: otel_cache:counters:snapshot
        expr: |
          label_replace(
            last_over_time({
              __name__=~"otel_cache_(calls|(uncached_|lost_)?cost|(read|write|uncached|lost)_tokens|fleet_.+)_total",
              otel_scope_name="otel_cache"
            }[5m]),
            "otel_cache_counter", "$1", "__name__", "otel_cache_(.+)_total"
          )
          or sum without (otel_cache_token_type) (label_replace(
            last_over_time(otel_cache_input_tokens_sum{otel_scope_name="otel_cache", otel_scope_schema_url=""}[5m])
            unless on (job, instance) last_over_time(otel_cache_read_tokens_total[5m]),
            "otel_cache_counter", "${1}_tokens", "otel_cache_token_type", "(.+)"
          ))

      # The last value of a series that has gone, in case it returns. Only these are read an hour back.
      - record: otel_cache:counters:departed
        expr: last_over_time(otel_cache:counters:snapshot[15m] offset 1s) unless otel_cache:counters:snapshot

      - record: otel_cache:rules:running
        expr: vector(1)

      # After a long pause, or on replacing other rules, every series looks new. For five minutes,
      # a new series is then not counted from zero, which would count its process's history again.
      - record: otel_cache:rules:resuming
        expr: |
          group(last_over_time(otel_cache:rules:running[7d] offset 5m) or feature:otel_cache_input_tokens:increase30s offset 5m)
          unless on () last_over_time(otel_cache:rules:running[10m] offset 5m)

      # A process's `service.version`, or no version. `topk` guards against a reused instance id.
      - record: instance:otel_cache_version:info
        expr: |
          topk by (job, instance) (1,
            group by (job, instance, service_version) (last_over_time(target_info{service_version!=""}[5m]))
            and on (job, instance) otel_cache:counters:snapshot
          )
          or on (job, instance) group by (job, instance) (otel_cache:counters:snapshot)

      # A series that is new, or was reset, grew by its whole value. The two `label_replace` calls keep
      # an application's own `service_version` label, which the join would overwrite.
      - record: otel_cache:counters:increase30s
        expr: |
          sum without (
            instance, otel_cache_fork, otel_cache_own_version, otel_scope_name, otel_scope_version, otel_scope_schema_url
          ) (label_replace(
            label_replace(
              otel_cache:counters:snapshot - (
                last_over_time(otel_cache:counters:snapshot[15m] offset 1s)
                or last_over_time(otel_cache:counters:departed[1h])
              ) >= 0
              or (otel_cache:counters:snapshot unless on () otel_cache:rules:resuming),
              "otel_cache_own_version", "$1", "service_version", "(.+)"
            )
            * on (job, instance) group_left (service_version) last_over_time(instance:otel_cache_version:info[1s]),
            "service_version", "$1", "otel_cache_own_version", "(.+)"
          ))

      - record: otel_cache:input_tokens:increase30s
        expr: |
          sum without (otel_cache_counter) (label_replace(
            last_over_time(otel_cache:counters:increase30s{otel_cache_counter=~"(read|write|uncached)_tokens"}[1s]),
            "otel_cache_token_type", "$1", "otel_cache_counter", "(.+)_tokens"
          ))

      - record: otel_cache:calls:increase30s
        expr: |
          sum without (otel_cache_counter) (
            last_over_time(otel_cache:counters:increase30s{otel_cache_counter="calls"}[1s])
          )

      - record: otel_cache:cost:increase30s
        expr: |
          sum without (otel_cache_counter) (
            last_over_time(otel_cache:counters:increase30s{otel_cache_counter="cost"}[1s])
          )

      - record: otel_cache:uncached_cost:increase30s
        expr: |
          sum without (otel_cache_counter) (
            last_over_time(otel_cache:counters:increase30s{otel_cache_counter="uncached_cost"}[1s])
          )

      - record: otel_cache:lost_tokens:increase30s
        expr: |
          sum without (otel_cache_counter) (
            last_over_time(otel_cache:counters:increase30s{otel_cache_counter="lost_tokens"}[1s])
          )

      - record: otel_cache:lost_cost:increase30s
        expr: |
          sum without (otel_cache_counter) (
            last_over_time(otel_cache:counters:increase30s{otel_cache_counter="lost_cost"}[1s])
          )

      # Negative while write fees exceed what reads save.
      - record: otel_cache:savings:increase30s
        expr: |
          last_over_time(otel_cache:uncached_cost:increase30s[1s]) - last_over_time(otel_cache:cost:increase30s[1s])
          or last_over_time(otel_cache:uncached_cost:increase30s[1s])

      # The counters of `otel-cache watch`. Here too, `job` is the service that made the calls.
      - record: otel_cache:fleet:increase30s
        expr: |
          sum by (
            job, service_version, otel_cache_agent, otel_cache_miss_reason, otel_cache_miss_location, otel_cache_counter
          ) (label_replace(
            label_replace(
              last_over_time(otel_cache:counters:increase30s{otel_cache_counter=~"fleet_.+"}[1s]),
              "job", "$1", "service_name", "(.+)"
            ),
            "otel_cache_counter", "$1", "otel_cache_counter", "fleet_(.+)"
          ))

      # The next three leave out tenants and other labels, so that long ranges are cheap.
      - record: feature:otel_cache_input_tokens:increase30s
        expr: sum by (job, feature, otel_cache_token_type) (last_over_time(otel_cache:input_tokens:increase30s[1s]))

      - record: feature:otel_cache_calls:increase30s
        expr: |
          sum by (
            job, feature, gen_ai_provider_name, gen_ai_request_model, server_address, error_type,
            otel_cache_outcome, otel_cache_miss_reason, otel_cache_cost_source, otel_cache_cost_missing
          ) (last_over_time(otel_cache:calls:increase30s[1s]))

      - record: version:otel_cache_counters:increase30s
        expr: |
          sum by (job, feature, service_version, otel_cache_counter, otel_cache_miss_reason) (
            last_over_time(otel_cache:counters:increase30s{otel_cache_counter!~"fleet_.+"}[1s])
          )

      # What lost its labels: at our limit on series, at the SDK's, or in otel_cache 0.1, which set no mark.
      - record: job:otel_cache_merged:increase30s
        expr: |
          sum by (job, otel_cache_counter) (
            last_over_time(otel_cache:counters:increase30s{otel_cache_overflow="true"}[1s])
            or last_over_time(otel_cache:counters:increase30s{otel_metric_overflow="true"}[1s])
            or last_over_time(otel_cache:counters:increase30s{tenant="_other"}[1s])
          )

      - record: feature:otel_cache_token_hit_rate:ratio5m
        expr: |
          sum by (job, feature) (
            sum_over_time(feature:otel_cache_input_tokens:increase30s{otel_cache_token_type="read"}[5m])
          )
          / (sum by (job, feature) (sum_over_time(feature:otel_cache_input_tokens:increase30s[5m])) > 0)

      # A feature that never hit has no `hit` series: the `0 *` term gives it a rate of 0.
      - record: feature:otel_cache_call_hit_rate:ratio5m
        expr: |
          (
            sum by (job, feature) (sum_over_time(feature:otel_cache_calls:increase30s{otel_cache_outcome="hit"}[5m]))
            or 0 * sum by (job, feature) (sum_over_time(feature:otel_cache_calls:increase30s[5m]))
          )
          / (sum by (job, feature) (
            sum_over_time(feature:otel_cache_calls:increase30s{otel_cache_outcome=~"hit|write|miss"}[5m])
          ) > 0)

      # In USD an hour, at the pace of the last five minutes. In Prometheus 2, [5m] would hold an eleventh step.
      - record: location:otel_cache_fleet_lost_cost:hourly5m
        expr: |
          12 * sum without (otel_cache_counter) (
            sum_over_time(otel_cache:fleet:increase30s{otel_cache_counter="lost_cost"}[299s])
          )

      - record: reason:otel_cache_lost_cost:increase15m
        expr: |
          sum by (job, feature, otel_cache_miss_reason) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="lost_cost"}[15m])
          )

      - record: reason:otel_cache_lost_cost:increase1h
        expr: |
          sum by (job, feature, otel_cache_miss_reason) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="lost_cost"}[1h])
          )

  - name: otel_cache_versions
    interval: 1m
    rules:
      # Versions are ordered by when they appeared, since their names may be commit hashes.
      - record: version:otel_cache_first_seen:seconds
        expr: |
          last_over_time(version:otel_cache_first_seen:seconds[1d])
          and on (job, service_version) version:otel_cache_counters:increase30s
          or time() * group by (job, service_version) (version:otel_cache_counters:increase30s{service_version!=""})

      - record: version:otel_cache_newest:info
        expr: group by (job, service_version) (topk by (job) (1, last_over_time(version:otel_cache_first_seen:seconds[1d])))

      - record: version:otel_cache_previous:info
        expr: |
          group by (job, service_version) (
            topk by (job) (1, last_over_time(version:otel_cache_first_seen:seconds[1d]) unless version:otel_cache_newest:info)
          )

      - record: version:otel_cache_token_hit_rate:ratio15m
        expr: |
          sum by (job, feature, service_version) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="read_tokens"}[15m])
          )
          / (sum by (job, feature, service_version) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter=~"(read|write|uncached)_tokens"}[15m])
          ) > 0)

      - record: version:otel_cache_lost_share:ratio15m
        expr: |
          (sum by (job, feature, service_version) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="lost_cost"}[15m])
          ) or 0 * sum by (job, feature, service_version) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="cost"}[15m])
          ))
          / (sum by (job, feature, service_version) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="cost"}[15m])
          ) > 0)

      - record: version:otel_cache_token_hit_rate:ratio1d
        expr: |
          sum by (job, feature, service_version) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="read_tokens"}[1d])
          )
          / (sum by (job, feature, service_version) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter=~"(read|write|uncached)_tokens"}[1d])
          ) > 0)

      - record: version:otel_cache_lost_share:ratio1d
        expr: |
          (sum by (job, feature, service_version) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="lost_cost"}[1d])
          ) or 0 * sum by (job, feature, service_version) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="cost"}[1d])
          ))
          / (sum by (job, feature, service_version) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="cost"}[1d])
          ) > 0)
