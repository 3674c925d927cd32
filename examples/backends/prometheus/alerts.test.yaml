# promtool test rules examples/backends/prometheus/alerts.test.yaml
#
# In each case one feature or model fires. The others come close and must stay quiet.

rule_files: [rules.yaml, alerts.yaml]
evaluation_interval: 30s
group_eval_order: [otel_cache, otel_cache_versions, otel_cache_alerts]

tests:
  # The deploy is at 10m. Its first counts come 90 seconds later, after the delay, two exports and a scrape.
  - name: a deploy breaks an agent's cache
    interval: 30s
    input_series:
      - series: 'otel_cache_fleet_input_cost_total{otel_scope_name="otel_cache", job="otel-cache-watch", service_name="support", service_version="1.7", otel_cache_agent="chat"}'
        values: 0+0.1x20
      - series: 'otel_cache_fleet_input_cost_total{otel_scope_name="otel_cache", job="otel-cache-watch", service_name="support", service_version="1.8", otel_cache_agent="chat"}'
        values: _x23 0.5+0.5x40
      - series: 'otel_cache_fleet_lost_cost_total{otel_scope_name="otel_cache", job="otel-cache-watch", service_name="support", service_version="1.8", otel_cache_agent="chat", otel_cache_miss_reason="system_changed", otel_cache_miss_location="system[0]"}'
        values: _x23 0.3+0.3x40
      - series: 'otel_cache_fleet_lost_cost_total{otel_scope_name="otel_cache", job="otel-cache-watch", service_name="support", service_version="1.8", otel_cache_agent="chat", otel_cache_miss_reason="system_changed", otel_cache_miss_location="system[1]"}'
        values: _x23 0.01+0.01x40
      - series: 'otel_cache_fleet_input_cost_total{otel_scope_name="otel_cache", job="otel-cache-watch", service_name="support", service_version="1.8", otel_cache_agent="edited once"}'
        values: _x23 0.5+0.5x40
      - series: 'otel_cache_fleet_lost_cost_total{otel_scope_name="otel_cache", job="otel-cache-watch", service_name="support", service_version="1.8", otel_cache_agent="edited once", otel_cache_miss_reason="system_changed", otel_cache_miss_location="system[0]"}'
        values: _x23 0.4+0.4x7 3.2+0x32
      - series: 'otel_cache_fleet_input_cost_total{otel_scope_name="otel_cache", job="otel-cache-watch", service_name="support", service_version="1.8", otel_cache_agent="small share"}'
        values: _x23 5+5x40
      - series: 'otel_cache_fleet_lost_cost_total{otel_scope_name="otel_cache", job="otel-cache-watch", service_name="support", service_version="1.8", otel_cache_agent="small share", otel_cache_miss_reason="expired"}'
        values: _x23 0.3+0.3x40
      - series: 'otel_cache_fleet_input_cost_total{otel_scope_name="otel_cache", job="otel-cache-watch", service_name="support", service_version="1.8", otel_cache_agent="cents"}'
        values: _x23 0.004+0.004x40
      - series: 'otel_cache_fleet_lost_cost_total{otel_scope_name="otel_cache", job="otel-cache-watch", service_name="support", service_version="1.8", otel_cache_agent="cents", otel_cache_miss_reason="expired"}'
        values: _x23 0.002+0.002x40
    alert_rule_test:
      - alertname: PromptCacheAgentLosesMoney
        eval_time: 17m
        exp_alerts: []
      - alertname: PromptCacheAgentLosesMoney
        eval_time: 18m
        exp_alerts:
          - exp_labels:
              job: support
              service_version: "1.8"
              otel_cache_agent: chat
              otel_cache_miss_reason: system_changed
              severity: warning
            exp_annotations:
              summary: "support 1.8 loses $37 an hour in agent chat: system_changed at system[0]"

  - name: a loss has no version, agent or place
    interval: 30s
    input_series:
      - series: 'otel_cache_fleet_input_cost_total{otel_scope_name="otel_cache", job="otel-cache-watch", service_name="support"}'
        values: 0.1+0.1x30
      - series: 'otel_cache_fleet_lost_cost_total{otel_scope_name="otel_cache", job="otel-cache-watch", service_name="support", otel_cache_miss_reason="expired"}'
        values: 0.02+0.02x30
    alert_rule_test:
      - alertname: PromptCacheAgentLosesMoney
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: support, otel_cache_miss_reason: expired, severity: warning}
            exp_annotations:
              summary: "support loses $2.40 an hour: expired"

  - name: the hit rate fell
    interval: 1m
    input_series:
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="app", feature="broken"}'
        values: 0+900x120 108000+0x40
      - series: 'otel_cache_uncached_tokens_total{otel_scope_name="otel_cache", job="app", feature="broken"}'
        values: 0+100x120 13000+1000x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="broken", otel_cache_outcome="miss"}'
        values: 0+5x160
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="app", feature="dipped"}'
        values: 0+900x120 108700+700x40
      - series: 'otel_cache_uncached_tokens_total{otel_scope_name="otel_cache", job="app", feature="dipped"}'
        values: 0+100x120 12300+300x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="dipped", otel_cache_outcome="miss"}'
        values: 0+5x160
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="app", feature="rare"}'
        values: 0+900x120 108000+0x40
      - series: 'otel_cache_uncached_tokens_total{otel_scope_name="otel_cache", job="app", feature="rare"}'
        values: 0+100x120 13000+1000x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="rare", otel_cache_outcome="miss"}'
        values: 0+1x160
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="app", feature="always_low"}'
        values: 0+100x120 12000+0x40
      - series: 'otel_cache_uncached_tokens_total{otel_scope_name="otel_cache", job="app", feature="always_low"}'
        values: 0+900x120 109000+1000x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="always_low", otel_cache_outcome="miss"}'
        values: 0+5x160
    alert_rule_test:
      - alertname: PromptCacheHitRateFell
        eval_time: 120m
        exp_alerts: []
      - alertname: PromptCacheHitRateFell
        eval_time: 150m
        exp_alerts:
          - exp_labels: {job: app, feature: broken, severity: warning}
            exp_annotations:
              summary: The token hit rate is 0%, under three quarters of the last day's. Look at the miss reasons.

  - name: a feature never hits
    interval: 1m
    input_series:
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="cold", otel_cache_outcome="write"}'
        values: 0+2x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="mixed", otel_cache_outcome="miss"}'
        values: 0+2x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="mixed", otel_cache_outcome="hit"}'
        values: 1+0x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="short", otel_cache_miss_reason="below_minimum", otel_cache_outcome="miss"}'
        values: 0+2x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="rare", otel_cache_outcome="miss"}'
        values: 19+0x40
    alert_rule_test:
      - alertname: PromptCacheNeverHits
        eval_time: 5m
        exp_alerts: []
      - alertname: PromptCacheNeverHits
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: app, feature: cold, severity: warning}
            exp_annotations:
              summary: No call hit the cache in an hour. Look at the miss reasons.

  - name: write fees exceed savings
    interval: 1m
    input_series:
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="app", feature="cold"}'
        values: 0+1.25x60
      - series: 'otel_cache_uncached_cost_total{otel_scope_name="otel_cache", job="app", feature="cold"}'
        values: 0+1x60
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="app", feature="warming_up"}'
        values: 5+0.1x60
      - series: 'otel_cache_uncached_cost_total{otel_scope_name="otel_cache", job="app", feature="warming_up"}'
        values: 4+0.2x60
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="app", feature="pennies"}'
        values: 0.05+0x60
      - series: 'otel_cache_uncached_cost_total{otel_scope_name="otel_cache", job="app", feature="pennies"}'
        values: 0.04+0x60
    alert_rule_test:
      - alertname: PromptCacheWriteFeesExceedSavings
        eval_time: 5m
        exp_alerts: []
      - alertname: PromptCacheWriteFeesExceedSavings
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: app, feature: cold, severity: warning}
            exp_annotations:
              summary: Caching cost more than it saved in the last hour.

  - name: usage is missing
    interval: 1m
    input_series:
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="streams", otel_cache_outcome="no_usage"}'
        values: 0+3x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="streams", otel_cache_outcome="hit"}'
        values: 0+1x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="failing", error_type="RateLimitError", otel_cache_outcome="no_usage"}'
        values: 0+9x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="background", otel_cache_outcome="no_usage"}'
        values: 0+9x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="background", otel_cache_outcome="hit"}'
        values: 0+9x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", feature="rare", otel_cache_outcome="no_usage"}'
        values: 0+1x40
    alert_rule_test:
      - alertname: PromptCacheUsageMissing
        eval_time: 5m
        exp_alerts: []
      - alertname: PromptCacheUsageMissing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: app, feature: streams, severity: warning}
            exp_annotations:
              summary: >-
                75% of calls report no usage, so tokens and cost are too low.
                For streams, see the stream_usage setting.

  - name: a model has no price
    interval: 1m
    input_series:
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", gen_ai_request_model="new", otel_cache_cost_source="unpriced", otel_cache_outcome="hit"}'
        values: 1+0x90
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", gen_ai_request_model="known", otel_cache_cost_source="table", otel_cache_outcome="hit"}'
        values: 0+1x90
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", gen_ai_request_model="known", otel_cache_cost_source="unpriced", otel_cache_outcome="no_usage"}'
        values: 0+1x90
    alert_rule_test:
      - alertname: PromptCacheModelUnpriced
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: app, gen_ai_request_model: new, severity: info}
            exp_annotations:
              summary: new has no price, so cost and savings leave it out. Add it to the prices setting.
      - alertname: PromptCacheModelUnpriced
        eval_time: 90m
        exp_alerts: []

  - name: spend is lost
    interval: 1m
    input_series:
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="app", feature="broken"}'
        values: 0+1x60
      - series: 'otel_cache_lost_cost_total{otel_scope_name="otel_cache", job="app", feature="broken", otel_cache_miss_reason="history_trimmed"}'
        values: 0+0.09x60
      - series: 'otel_cache_lost_cost_total{otel_scope_name="otel_cache", job="app", feature="broken", otel_cache_miss_reason="expired"}'
        values: 0+0.02x60
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="app", feature="slight"}'
        values: 0+1x60
      - series: 'otel_cache_lost_cost_total{otel_scope_name="otel_cache", job="app", feature="slight", otel_cache_miss_reason="expired"}'
        values: 0+0.09x60
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="app", feature="pennies"}'
        values: 0+0.01x60
      - series: 'otel_cache_lost_cost_total{otel_scope_name="otel_cache", job="app", feature="pennies", otel_cache_miss_reason="expired"}'
        values: 0+0.006x60
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="app", feature="one_burst"}'
        values: 0+1x60
      - series: 'otel_cache_lost_cost_total{otel_scope_name="otel_cache", job="app", feature="one_burst", otel_cache_miss_reason="concurrent"}'
        values: _x12 9+0x48
    alert_rule_test:
      - alertname: PromptCacheSpendLost
        eval_time: 15m
        exp_alerts: []
      - alertname: PromptCacheSpendLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: app, feature: broken, otel_cache_miss_reason: history_trimmed, severity: warning}
            exp_annotations:
              summary: >-
                11% of the spend pays again for input that was sent before. A main reason is history_trimmed.

  - name: a new version does worse, whatever its name
    interval: 1m
    input_series:
      - series: 'target_info{job="hits_less", instance="b", service_version="b"}'
        values: 1+0x30
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="hits_less", instance="b"}'
        values: 85+85x30
      - series: 'otel_cache_uncached_tokens_total{otel_scope_name="otel_cache", job="hits_less", instance="b"}'
        values: 15+15x30
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="hits_less", instance="b"}'
        values: 5+5x30
      - series: 'target_info{job="hits_less", instance="a", service_version="a"}'
        values: _x30 1+0x40
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="hits_less", instance="a"}'
        values: _x30 70+70x40
      - series: 'otel_cache_uncached_tokens_total{otel_scope_name="otel_cache", job="hits_less", instance="a"}'
        values: _x30 30+30x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="hits_less", instance="a"}'
        values: _x30 5+5x40
      - series: 'target_info{job="loses_more", instance="1", service_version="1"}'
        values: 1+0x30
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="loses_more", instance="1"}'
        values: 5+5x30
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="loses_more", instance="1"}'
        values: 1+1x30
      - series: 'target_info{job="loses_more", instance="2", service_version="2"}'
        values: _x30 1+0x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="loses_more", instance="2"}'
        values: _x30 5+5x40
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="loses_more", instance="2"}'
        values: _x30 1+1x40
      - series: 'otel_cache_lost_cost_total{otel_scope_name="otel_cache", job="loses_more", instance="2"}'
        values: _x30 0.25+0.25x40
      - series: 'target_info{job="alike", instance="1", service_version="1"}'
        values: 1+0x30
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="alike", instance="1"}'
        values: 85+85x30
      - series: 'otel_cache_uncached_tokens_total{otel_scope_name="otel_cache", job="alike", instance="1"}'
        values: 15+15x30
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="alike", instance="1"}'
        values: 5+5x30
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="alike", instance="1"}'
        values: 1+1x30
      - series: 'target_info{job="alike", instance="2", service_version="2"}'
        values: _x30 1+0x40
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="alike", instance="2"}'
        values: _x30 77+77x40
      - series: 'otel_cache_uncached_tokens_total{otel_scope_name="otel_cache", job="alike", instance="2"}'
        values: _x30 23+23x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="alike", instance="2"}'
        values: _x30 5+5x40
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="alike", instance="2"}'
        values: _x30 1+1x40
      - series: 'otel_cache_lost_cost_total{otel_scope_name="otel_cache", job="alike", instance="2"}'
        values: _x30 0.05+0.05x40
      - series: 'target_info{job="mended", instance="1", service_version="1"}'
        values: 1+0x70
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="mended", instance="1"}'
        values: 40+40x70
      - series: 'otel_cache_uncached_tokens_total{otel_scope_name="otel_cache", job="mended", instance="1"}'
        values: 60+60x70
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="mended", instance="1"}'
        values: 5+5x70
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="mended", instance="1"}'
        values: 1+1x70
      - series: 'otel_cache_lost_cost_total{otel_scope_name="otel_cache", job="mended", instance="1"}'
        values: 0.5+0.5x70
      - series: 'target_info{job="mended", instance="2", service_version="2"}'
        values: _x30 1+0x40
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="mended", instance="2"}'
        values: _x30 85+85x40
      - series: 'otel_cache_uncached_tokens_total{otel_scope_name="otel_cache", job="mended", instance="2"}'
        values: _x30 15+15x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="mended", instance="2"}'
        values: _x30 5+5x40
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="mended", instance="2"}'
        values: _x30 1+1x40
      - series: 'target_info{job="little_traffic", instance="1", service_version="1"}'
        values: 1+0x30
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="little_traffic", instance="1"}'
        values: 85+85x30
      - series: 'otel_cache_uncached_tokens_total{otel_scope_name="otel_cache", job="little_traffic", instance="1"}'
        values: 15+15x30
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="little_traffic", instance="1"}'
        values: 5+5x30
      - series: 'target_info{job="little_traffic", instance="2", service_version="2"}'
        values: _x30 1+0x40
      - series: 'otel_cache_uncached_tokens_total{otel_scope_name="otel_cache", job="little_traffic", instance="2"}'
        values: _x30 100+100x40
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="little_traffic", instance="2"}'
        values: _x30 1+1x40
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="little_traffic", instance="2"}'
        values: _x30 0+0x40
    alert_rule_test:
      - alertname: PromptCacheNewVersionWorse
        eval_time: 45m
        exp_alerts: []
      - alertname: PromptCacheNewVersionWorse
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: hits_less, service_version: a, previous_version: b, severity: warning}
            exp_annotations:
              summary: >-
                Version a does worse than b: its token hit rate, or its share of spend lost,
                differs by 15% of the whole.
          - exp_labels: {job: loses_more, service_version: "2", previous_version: "1", severity: warning}
            exp_annotations:
              summary: >-
                Version 2 does worse than 1: its token hit rate, or its share of spend lost,
                differs by 25% of the whole.

  - name: a cost is incomplete
    interval: 1m
    input_series:
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", gen_ai_request_model="searcher", otel_cache_cost_source="table", otel_cache_cost_missing="web_search"}'
        values: 1+0x30
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", gen_ai_request_model="new", otel_cache_cost_source="unpriced", otel_cache_cost_missing="model"}'
        values: 1+0x30
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="app", gen_ai_request_model="known", otel_cache_cost_source="table"}'
        values: 1+0x30
    alert_rule_test:
      - alertname: PromptCacheCostIncomplete
        eval_time: 5m
        exp_alerts: []
      - alertname: PromptCacheCostIncomplete
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: app, gen_ai_request_model: searcher, otel_cache_cost_missing: web_search, severity: info}
            exp_annotations:
              summary: >-
                The cost of searcher leaves out web_search.

  - name: labels are merged
    interval: 1m
    input_series:
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="app", team="a"}'
        values: 0+3x30
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="app", team="_other", otel_cache_overflow="true"}'
        values: 0+1x30
      - series: 'otel_cache_read_tokens_total{otel_scope_name="otel_cache", job="sdk", otel_metric_overflow="true"}'
        values: 0+1x30
      - series: 'otel_cache_cost_total{otel_scope_name="otel_cache", job="calls_only", team="a"}'
        values: 0+3x30
      - series: 'otel_cache_calls_total{otel_scope_name="otel_cache", job="calls_only", team="_other", otel_cache_overflow="true"}'
        values: 0+1x30
    alert_rule_test:
      - alertname: PromptCacheLabelsMerged
        eval_time: 3m
        exp_alerts: []
      - alertname: PromptCacheLabelsMerged
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: app, severity: warning}
            exp_annotations:
              summary: >-
                25% of the cost or tokens are counted under _other, so totals by label are too low.
                Put ids in span_labels(), or raise max_series.
          - exp_labels: {job: sdk, severity: warning}
            exp_annotations:
              summary: >-
                100% of the cost or tokens are counted under _other, so totals by label are too low.
                Put ids in span_labels(), or raise max_series.
