# Write a trained model as a self-contained folder for from_hparams or the Hub.
#     mixmax-sb export --trained=results/gmm --output_folder=results/export

# The output_folder of a finished training, a model's folder, a bundled model's name, or the
# checkpoint of a recogniser whose front end was trained with it.
trained: !PLACEHOLDER
output_folder: results/export
overwrite: false  # replace an earlier export
onnx: false  # also write model.onnx and stream.onnx

variant: null  # the name of a file in variants/, such as max_pla
settings: {}  # other changes to the system; an option such as --estimator=pla lands here

# For the model card.
name: ""  # by default the folder's
license: other  # a Hub licence id, such as cc-by-4.0
credits: ""  # a Markdown file that credits the training data
