# What a candidate must show on the test set before anyone may approve it.
# These are starting values: set them as your site's policy. Whoever changes them cannot approve the next model.
format: 1

self_approval: false      # true lets a model's author approve it; it is then marked self-approved
approvals: 1              # how many people must approve; more than one needs enrolled keys

tower:
  floors: {auc: 0.95, ap: 0.90, recall: 0.85}
  ceilings: {false_alarms: 0.15, declined: 0.05}   # declined: the share of photos that the model does not know
  margin: 0.01            # how much AUC a candidate may lose against the champion
  margins: {recall: 0.05, false_alarms: 0.05}   # and how much worse its decisions may be
  least_samples: 20
  least_groups: 5
  least_class_groups: 5   # groups of test photos that show each class
  latency_ms: 1000
  slices: {}              # floors for a part of the test set, such as {"camera=dji fc6310": {auc: 0.9}}

raindrop:
  floors: {psnr: 26.0, ssim: 0.85, gain: 2.0, dry_psnr: 35.0}
  ceilings: {false_wet: 0.02, declined: 0.05}      # false_wet also holds on the other models' test photos
  margin: 0.2             # dB of PSNR
  least_samples: 5
  least_groups: 5
  latency_ms: 60000
  slices: {}

insulator:
  floors: {ap50: 0.85, worst_class_ap50: 0.70, fault_recall: 0.80}   # fault_recall holds for each fault
  ceilings: {false_alarms: 0.5, declined: 0.05}    # false_alarms: wrongly reported faults for each photo
  margin: 0.02            # AP50
  margins: {fault_recall: 0.05, false_alarms: 0.1}
  least_samples: 10
  least_groups: 5
  least_class_groups: 5
  latency_ms: 5000
  slices: {}
