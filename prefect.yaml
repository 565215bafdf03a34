# Prefect deployments. `softgauge add` writes each sensor's, and keeps whatever else you put here.
name: softgauge
deployments:
- name: promote
  entrypoint: softgauge_flows.promote.promote
  schedules:
  - interval: 60
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
  work_pool:
    name: softgauge
    job_variables:
      env:
        DO_NOT_TRACK: '1'
- name: monitor
  entrypoint: softgauge_flows.monitor.monitor
  schedules:
  - cron: 10 * * * *
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
  work_pool:
    name: softgauge
    job_variables:
      env:
        DO_NOT_TRACK: '1'
- name: retrain-btp
  entrypoint: softgauge_flows.retrain.retrain
  schedules:
  - cron: 20 2 * * *
    timezone: UTC
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
  work_pool:
    name: softgauge
    job_variables:
      env:
        DO_NOT_TRACK: '1'
  parameters:
    sensors:
    - btp
  triggers:
  - type: event
    expect:
    - softgauge.retrain-needed
    match:
      prefect.resource.id: softgauge.sensor.btp
- name: retrain-loading
  entrypoint: softgauge_flows.retrain.retrain
  schedules:
  - cron: 40 2 * * *
    timezone: UTC
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
  work_pool:
    name: softgauge
    job_variables:
      env:
        DO_NOT_TRACK: '1'
  parameters:
    sensors:
    - loading
  triggers:
  - type: event
    expect:
    - softgauge.retrain-needed
    match:
      prefect.resource.id: softgauge.sensor.loading
- name: retrain-stockline
  entrypoint: softgauge_flows.retrain.retrain
  schedules:
  - cron: 0 2 * * *
    timezone: UTC
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
  work_pool:
    name: softgauge
    job_variables:
      env:
        DO_NOT_TRACK: '1'
  parameters:
    sensors:
    - stockline
  triggers:
  - type: event
    expect:
    - softgauge.retrain-needed
    match:
      prefect.resource.id: softgauge.sensor.stockline
