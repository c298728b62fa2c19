apiVersion: v2
name: paddlecrew
description: A Kubernetes operator for distributed PaddlePaddle training
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [paddlepaddle, training, operator]
