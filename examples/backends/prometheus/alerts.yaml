# Alerts over rules.yaml, by service (`job`) and by the `feature` label where calls have one.
# The thresholds are starting points.

groups:
  - name: otel_cache_alerts
    interval: 1m
    rules:
      # Needs `otel-cache watch`. The loss must go on, so a deploy's cold cache does not fire it. The place
      # is no label, because a fault may move along a prompt, which would start the wait again.
      - alert: PromptCacheAgentLosesMoney
        expr: |
          sum without (otel_cache_miss_location) (location:otel_cache_fleet_lost_cost:hourly5m) > 0.40
          > on (job, service_version, otel_cache_agent) group_left ()
            0.10 * 12 * sum by (job, service_version, otel_cache_agent) (
              sum_over_time(otel_cache:fleet:increase30s{otel_cache_counter="input_cost"}[299s])
            )
          and sum without (otel_cache_miss_location, otel_cache_counter) (
            sum_over_time(otel_cache:fleet:increase30s{otel_cache_counter="lost_cost"}[2m])
          ) > 0
        for: 6m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }}{{ with $labels.service_version }} {{ . }}{{ end }}
            loses ${{ if ge $value 10.0 }}{{ printf "%.0f" $value }}{{ else }}{{ printf "%.2f" $value }}{{ end }}
            an hour{{ with $labels.otel_cache_agent }} in agent {{ . }}{{ end }}:
            {{ $labels.otel_cache_miss_reason }}
            {{- range printf
            "topk(1, location:otel_cache_fleet_lost_cost:hourly5m{job=%q, service_version=%q, otel_cache_agent=%q, otel_cache_miss_reason=%q})"
            $labels.job $labels.service_version $labels.otel_cache_agent $labels.otel_cache_miss_reason | query }}
            {{- with .Labels.otel_cache_miss_location }} at {{ . }}{{ end }}{{ end }}

      # The share is of all reasons together. There is one alert for each reason that lost at least
      # half as much as the worst.
      - alert: PromptCacheSpendLost
        expr: |
          (sum by (job, feature) (reason:otel_cache_lost_cost:increase15m) > 0.10)
          / sum by (job, feature) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="cost"}[15m])
          )
          * on (job, feature) group_right () group by (job, feature, otel_cache_miss_reason) (
            reason:otel_cache_lost_cost:increase15m
            >= on (job, feature) group_left () 0.5 * max by (job, feature) (reason:otel_cache_lost_cost:increase15m)
          )
          > 0.10
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the spend pays again for input that was sent before.
            A main reason is {{ $labels.otel_cache_miss_reason }}.

      # `for` is longer than the window, so that a deploy's cold cache has left it.
      - alert: PromptCacheNewVersionWorse
        expr: |
          (
              (version:otel_cache_token_hit_rate:ratio1d and on (job, service_version) version:otel_cache_previous:info)
              - on (job, feature) group_right () version:otel_cache_token_hit_rate:ratio15m > 0.10
            or
              version:otel_cache_lost_share:ratio15m - on (job, feature) group_left ()
              (version:otel_cache_lost_share:ratio1d and on (job, service_version) version:otel_cache_previous:info) > 0.10
          )
          * on (job) group_left (previous_version)
            label_replace(version:otel_cache_previous:info, "previous_version", "$1", "service_version", "(.+)")
          and on (job, service_version) version:otel_cache_newest:info
          and on (job, feature, service_version) sum by (job, feature, service_version) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="calls"}[15m])
          ) >= 20
          and on (job, feature) (
            sum by (job, feature, service_version) (
              sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="calls"}[1d])
            ) >= 20
            and on (job, service_version) version:otel_cache_previous:info
          )
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: >-
            Version {{ $labels.service_version }} does worse than {{ $labels.previous_version }}: its token hit
            rate, or its share of spend lost, differs by {{ $value | humanizePercentage }} of the whole.

      - alert: PromptCacheHitRateFell
        expr: |
          sum by (job, feature) (
            sum_over_time(feature:otel_cache_input_tokens:increase30s{otel_cache_token_type="read"}[15m])
          )
          / sum by (job, feature) (sum_over_time(feature:otel_cache_input_tokens:increase30s[15m]))
          < 0.75 * (
            sum by (job, feature) (
              sum_over_time(feature:otel_cache_input_tokens:increase30s{otel_cache_token_type="read"}[1d])
            )
            / sum by (job, feature) (sum_over_time(feature:otel_cache_input_tokens:increase30s[1d]))
            > 0.2
          )
          and sum by (job, feature) (
            sum_over_time(feature:otel_cache_calls:increase30s{otel_cache_outcome=~"hit|write|miss"}[15m])
          ) >= 20
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The token hit rate is {{ $value | humanizePercentage }}, under three quarters of the last
            day's. Look at the miss reasons.

      # A prompt under the model's minimum cannot be cached, so it is no fault.
      - alert: PromptCacheNeverHits
        expr: |
          sum by (job, feature) (
            sum_over_time(feature:otel_cache_calls:increase30s{
              otel_cache_outcome=~"write|miss", otel_cache_miss_reason!="below_minimum"
            }[1h])
          ) >= 20
          unless sum by (job, feature) (
            sum_over_time(feature:otel_cache_calls:increase30s{otel_cache_outcome="hit"}[1h])
          ) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No call hit the cache in an hour. Look at the miss reasons.

      - alert: PromptCacheWriteFeesExceedSavings
        expr: |
          sum by (job, feature) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="uncached_cost"}[1h])
          )
          - sum by (job, feature) (
            sum_over_time(version:otel_cache_counters:increase30s{otel_cache_counter="cost"}[1h])
          ) < -0.10
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Caching cost more than it saved in the last hour.

      # Failed calls have no usage either, and are left out. Streams that the application leaves
      # early have none, so a small share is normal.
      - alert: PromptCacheUsageMissing
        expr: |
          (
            sum by (job, feature, server_address) (
              sum_over_time(feature:otel_cache_calls:increase30s{otel_cache_outcome="no_usage", error_type=""}[15m])
            ) >= 20
          )
          / sum by (job, feature, server_address) (
            sum_over_time(feature:otel_cache_calls:increase30s{error_type=""}[15m])
          ) > 0.6
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of calls report no usage, so tokens and cost are too low.
            For streams, see the stream_usage setting.

      # A call without usage is unpriced whatever its model.
      - alert: PromptCacheModelUnpriced
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model) (
            sum_over_time(feature:otel_cache_calls:increase30s{
              otel_cache_cost_source="unpriced", otel_cache_outcome!="no_usage"
            }[1h])
          ) > 0
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.gen_ai_request_model }} has no price, so cost and savings leave it out.
            Add it to the prices setting.

      - alert: PromptCacheCostIncomplete
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, otel_cache_cost_missing) (
            sum_over_time(feature:otel_cache_calls:increase30s{
              otel_cache_cost_missing!="", otel_cache_cost_source!="unpriced"
            }[1h])
          ) > 0
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            The cost of {{ $labels.gen_ai_request_model }} leaves out {{ $labels.otel_cache_cost_missing }}.

      # Input tokens count too, because a model may have no price.
      - alert: PromptCacheLabelsMerged
        expr: |
          max by (job) (
            sum by (job, otel_cache_counter) (
              sum_over_time(job:otel_cache_merged:increase30s{otel_cache_counter=~"cost|(read|write|uncached)_tokens"}[15m])
            )
            / sum by (job, otel_cache_counter) (sum_over_time(version:otel_cache_counters:increase30s[15m]))
            > 0
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the cost or tokens are counted under _other, so totals by label
            are too low. Put ids in span_labels(), or raise max_series.
